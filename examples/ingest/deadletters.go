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
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
	// Outcome is "not applied", or "unknown" if sending it again might duplicate it.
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
	d.mu.Lock()
	defer d.mu.Unlock()
	err := json.NewEncoder(d.file).Encode(letter{r.Record.Key, r.Record.Value, r.Outcome.String(), r.Err.Error()})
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
