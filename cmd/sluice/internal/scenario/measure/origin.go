package measure

import (
	"fmt"
	"runtime"
	"time"
)

// An Origin says what made a report, and when. The first release recorded none.
type Origin struct {
	Version   string    `json:"version,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	CPUs      int       `json:"cpus,omitempty"`
}

// NewOrigin returns the origin of a run that starts now.
func NewOrigin(version string) Origin {
	return Origin{Version: version, StartedAt: time.Now().UTC().Truncate(time.Second), CPUs: runtime.GOMAXPROCS(0)}
}

// Describe returns the origin in words.
func (o Origin) Describe() string {
	if o.StartedAt.IsZero() {
		return "a release that recorded no version or date"
	}
	return fmt.Sprintf("sluice %s with %d CPUs, at %s", o.Version, o.CPUs, o.StartedAt.Format(time.RFC3339))
}
