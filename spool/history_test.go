package spool

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice"
)

// A history is what was added to a directory and what clusters have stored of it, over any number of crashes.
type history struct {
	adds []add
	// stored has the numbers of the records, in the order in which they were stored.
	stored []storing
	// settled has, for each record that must not be repeated, how many storings there were when that became so.
	settled map[int]int
}

// An add is one call of Add, with the records from first up to but not including end.
type add struct {
	first, end int
	outcome    sluice.Outcome
}

type storing struct {
	number int
	at     time.Time
}

func (h *history) clone() *history {
	c := &history{slices.Clone(h.adds), slices.Clone(h.stored), map[int]int{}}
	maps.Copy(c.settled, h.settled)
	return c
}

// next returns the number of the next record.
func (h *history) next() int {
	if len(h.adds) == 0 {
		return 0
	}
	return h.adds[len(h.adds)-1].end
}

// settle forbids a repetition of the records whose last storing is among those from one on, and earlier than a time.
func (h *history) settle(from int, before time.Time) {
	for _, s := range h.stored[from:] {
		if _, already := h.settled[s.number]; !already && s.at.Before(before) {
			h.settled[s.number] = len(h.stored)
		}
	}
}

// padded returns a record's number, followed by spaces up to a size.
func padded(value []byte, size int) []byte {
	return append(value, bytes.Repeat([]byte(" "), max(size-len(value), 0))...)
}

func numberOf(value []byte) int {
	digits, _, _ := bytes.Cut(value, []byte(" "))
	n, _ := strconv.Atoi(string(digits))
	return n
}

// audit returns the first promise that is broken, given that the spool is empty.
func (h *history) audit() error {
	seen, newest, last := map[int]bool{}, map[int]int{}, map[int]int{}
	for i, s := range h.stored {
		n, key := s.number, s.number%keys
		if since, settled := h.settled[n]; settled && i >= since {
			return fmt.Errorf("record %d was repeated, although it had long been confirmed", n)
		}
		if !seen[n] && n < newest[key] {
			return fmt.Errorf("record %d was first stored after record %d of its key", n, newest[key])
		}
		seen[n], newest[key], last[key] = true, max(newest[key], n), n
	}
	for key, n := range last {
		if n != newest[key] {
			return fmt.Errorf("a key ends with record %d instead of %d", n, newest[key])
		}
	}
	for _, a := range h.adds {
		for n := a.first; n < a.end; n++ {
			switch {
			case a.outcome == sluice.Applied && !seen[n]:
				return fmt.Errorf("record %d was accepted and is lost", n)
			case a.outcome == sluice.NotApplied && seen[n]:
				return fmt.Errorf("record %d was refused and yet delivered", n)
			case seen[n] != seen[a.first]:
				return fmt.Errorf("only some of the records from %d to %d were taken", a.first, a.end-1)
			}
		}
	}
	return nil
}
