package main

import (
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"sync"

	"github.com/sluice/sluice"
)

// A letter is an event that was accepted but not applied. Key and Value are base64 in JSON.
type letter struct {
	// Format lets a later version of the service tell what this one wrote.
	Format int    `json:"format"`
	Key    []byte `json:"key"`
	Value  []byte `json:"value"`
	// Outcome is "not_applied", or "unknown" if sending it again might duplicate it.
	Outcome string `json:"outcome"`
	Cause   string `json:"cause"`
}

// deadLetters writes a line of JSON for each letter.
type deadLetters struct {
	mu   sync.Mutex // callbacks run concurrently
	file io.Writer
	err  error
}

func (d *deadLetters) keepIfFailed(r sluice.Result) {
	if r.Err == nil {
		return
	}
	l := letter{Format: 1, Key: r.Record.Key, Value: r.Record.Value, Outcome: "unknown", Cause: r.Err.Error()}
	if r.Outcome == sluice.NotApplied {
		l.Outcome = "not_applied"
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	err := json.NewEncoder(d.file).Encode(l)
	if err != nil && d.err == nil {
		slog.Error("dead letters are being lost", "error", err)
	}
	d.err = cmp.Or(d.err, err)
}

// failure returns the first error in writing.
func (d *deadLetters) failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}
