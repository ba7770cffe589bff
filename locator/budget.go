package locator

import (
	"time"

	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Budget is the time that records have for everything: waiting for room,
// lookups and requests. The records of one call share one.
type Budget struct {
	Start mono.Time
	// Timeout applies to records without a deadline of their own.
	Timeout time.Duration
	// End bounds them all, or is mono.Never.
	End mono.Time
}

// Default returns the deadline of a record that has none of its own.
func (b Budget) Default() mono.Time { return min(b.Start.Add(b.Timeout), b.End) }

// TimeoutError returns the cause for a record that had so much time, and could not be routed within it.
// Running out of time evicts nothing: what the lookups found stays cached for the next try.
func TimeoutError(table string, routes *msg.Routes, budget time.Duration) error {
	err := &messages.LocateTimeoutError{Table: table, Budget: budget, Lookups: routes.Lookups}
	for _, s := range routes.Spaces {
		err.Located += len(s.Buckets)
	}
	return err
}
