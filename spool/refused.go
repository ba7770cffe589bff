package spool

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/spool/internal/store"
)

// A Refusal is a record that the cluster or the client refused for a fault of its own, such as its size.
// It stays on disk, and counts against Config.MaxBytes, until it is sent again or discarded.
type Refusal struct {
	_ struct{}
	// ID names the refusal. Later ones have higher numbers.
	ID     uint64
	Record *sluice.Record
	// Cause is the text of the error.
	Cause string
	// Accepted is when the spool took the record, and Refused when it gave up.
	Accepted, Refused time.Time

	size int
}

// Refusals yields the refused records, oldest first. An error ends it.
func (s *Spool) Refusals() iter.Seq2[Refusal, error] {
	return func(yield func(Refusal, error) bool) {
		for from := uint64(0); ; {
			page, err := s.readRefusals(from, 1<<63)
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
				from = r.ID + 1
			}
			if err != nil {
				yield(Refusal{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
		}
	}
}

// readRefusals returns the first of those from one ID up to but not including another, as many as fit in a commit.
func (s *Spool) readRefusals(from, to uint64) (page []Refusal, _ error) {
	var size int
	var undecodable error
	err := s.store.Scan(makeKey(refusalPrefix, from), makeKey(refusalPrefix, to), func(key, value []byte) bool {
		d := decode(bytes.Clone(value))
		r := d.refusal(lastNumber(key))
		if undecodable = d.check("a refused record"); undecodable == nil {
			r.size, size = len(value), size+len(value)+recordCost
			page = append(page, r)
		}
		return undecodable == nil && size < groupBytes
	})
	return page, errors.Join(err, undecodable)
}

// Resend accepts refused records again as new ones, in the order of their IDs. It changes nothing if an ID is not that of a refusal.
func (s *Spool) Resend(ids ...uint64) error { return s.forget(ids, true) }

// Discard deletes refused records. It changes nothing if an ID is not that of a refusal.
func (s *Spool) Discard(ids ...uint64) error { return s.forget(ids, false) }

func (s *Spool) forget(ids []uint64, resend bool) error {
	if open := s.enter(); !open {
		return sluice.ErrClosed
	}
	defer s.callers.Done()
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, id := range ids {
		if _, err := s.refusal(id); err != nil {
			return err
		}
	}
	for r, size := new(request), 0; len(ids) > 0; {
		refusal, err := s.refusal(ids[0])
		if err != nil {
			return err
		}
		r.forgotten = append(r.forgotten, store.Change{Key: makeKey(refusalPrefix, refusal.ID), Freed: refusal.size})
		if resend { // The table's name is in the one spelling that its queues have.
			r.items = append(r.items, item{spot: place.Spot{Place: place.Place{Table: refusal.Record.Table}}, data: encoder(nil).record(refusal.Record)})
		}
		if ids, size = ids[1:], size+refusal.size+recordCost; len(ids) == 0 || size >= groupBytes {
			if err := s.submit(r); err != nil {
				return err
			}
			r, size = new(request), 0
		}
	}
	return nil
}

func (s *Spool) refusal(id uint64) (Refusal, error) {
	page, err := s.readRefusals(id, max(id+1, id))
	if err != nil {
		return Refusal{}, err
	}
	if len(page) == 0 {
		return Refusal{}, fmt.Errorf("spool: there is no refused record %d", id)
	}
	return page[0], nil
}
