package deliver

import (
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
)

// measure counts how long a batch's records have waited for their results. It reads the clock once for all of them.
func (s *Shared) measure(b *batching.Batch) {
	now, tally := time.Now().UnixMilli(), s.Counters.DeliveryLatency.Tally()
	for i := range b.Entries {
		switch e := &b.Entries[i]; {
		case !e.Flags.Has(batching.Retained | batching.Combined):
			tally.Add(waited(e, now), 1)
		case e.Flags.Has(batching.Combined):
			tally.Add(waited(e, now), int64(len(driver.PartsOf(e.Record))))
		}
	}
	tally.Flush()
}

// MeasureCall does the same for the records of a transactional call, which were accepted with the first.
func (s *Shared) MeasureCall(first *batching.Entry, records int) {
	s.Counters.DeliveryLatency.Observe(waited(first, time.Now().UnixMilli()), int64(records))
}

// waited returns microseconds. It is never negative, though the wall clock may have been set back.
func waited(e *batching.Entry, nowMilli int64) int64 {
	return max(nowMilli-e.Accepted.UnixMilli(), 0) * 1000
}
