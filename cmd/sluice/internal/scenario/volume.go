package scenario

import (
	"fmt"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

const (
	minRate, maxRate  = 100, 20_000
	maxSize           = 16 << 10
	maxBytesPerSecond = 16 << 20

	// These two are the client's: its least memory limit, and what it charges for a record besides its bytes.
	smallestLimit  = 1 << 20
	recordOverhead = 320
)

// A volume is the part of a load that users may choose: records a second, and the bytes in each value.
type volume struct {
	rate float64
	size int
}

func (v volume) String() string {
	return fmt.Sprintf("%s records of %s bytes a second", measure.Number(v.rate), measure.Number(v.size))
}

func (v volume) bytes() float64 { return v.rate * float64(v.size) }

// charged is how fast the load fills a memory limit, in bytes a second.
func (v volume) charged() float64 { return v.rate * float64(v.size+recordOverhead) }

// memoryLimit takes as long to fill as the smallest limit does under the usual load.
func (v volume) memoryLimit(usual volume) float64 {
	return smallestLimit * v.charged() / usual.charged()
}

// With returns the scenario under another rate or size, where nil keeps its own.
// It refuses a load under which the bounds would mean nothing.
func (s Scenario) With(rate *int64, size *int) (Scenario, error) {
	if rate != nil {
		s.volume.rate = float64(*rate)
	}
	if size != nil {
		s.volume.size = *size
	}
	switch {
	case rate != nil && s.fixedRate != "":
		return s, fmt.Errorf("%s takes no --rate, since %s", s.Name, s.fixedRate)
	case size != nil && s.fixedSize != "":
		return s, fmt.Errorf("%s takes no --size, since %s", s.Name, s.fixedSize)
	case rate != nil && (*rate < minRate || *rate > maxRate):
		return s, fmt.Errorf("--rate must be from %d, so that 1%% of the records can be counted, to %d, since the cluster shares this process", minRate, maxRate)
	case size != nil && (*size < audit.MinSize || *size > maxSize):
		return s, fmt.Errorf("--size must be from %d, which a record's stamp takes, to %d, the smallest batch of a scenario", audit.MinSize, maxSize)
	case s.volume.bytes() > maxBytesPerSecond:
		return s, fmt.Errorf("%v are over %d MiB a second, and the cluster keeps every record in memory", s.volume, maxBytesPerSecond>>20)
	case s.tooLight != nil:
		return s, s.tooLight(s.volume)
	default:
		return s, nil
	}
}
