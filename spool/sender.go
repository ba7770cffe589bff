package spool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/place"
)

// This file delivers one queue, a window of records at a time.

const (
	// allWindows is the memory that the windows of the buckets' queues share, and
	// again those of the unsorted ones. maxWindow is the most that one takes.
	allWindows, maxWindow = 16 << 20, 8 << 20
	// awaitLookups is how long a window waits for lookups before it goes on with the records that they have placed.
	awaitLookups = time.Second
	// settleEvery bounds how long a record stays on disk after its result, while others of its window have none.
	settleEvery = 250 * time.Millisecond
	// maxUnexplained is how often, which takes about a minute, a record is sent whose server
	// fails it without saying whether it was stored. It then counts as refused, so that it blocks nothing.
	maxUnexplained = 30
)

// pauses separate the attempts of a queue that cannot go on. They send no record unless the last attempt failed to.
var pauses = backoff.Range{Initial: 100 * time.Millisecond, Max: 2 * time.Second}

// startSender reports whether it has started one, which it does not after Close or without a cluster.
func (s *Spool) startSender(q *queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil || s.ctx.Err() != nil {
		return false
	}
	// All new records of a table pass through its unsorted queue until that is empty, so it must be read faster than they come.
	senders := &s.sending
	if q.place.Whole() {
		senders, q.window = &s.sorting, maxWindow
	}
	senders.Add(1)
	s.senders.Go(func() {
		defer senders.Add(-1)
		s.deliver(q, senders)
	})
	return true
}

// deliver returns when the queue is empty, or the spool is closing.
func (s *Spool) deliver(q *queue, senders *atomic.Int64) {
	for failures := 0; s.ctx.Err() == nil; {
		q.mu.Lock()
		durable := q.durable
		q.running = durable.records > 0
		q.mu.Unlock()
		if durable.records == 0 {
			return
		}
		w, err := s.read(q, &durable, min(q.window, allWindows/senders.Load()))
		if err == nil {
			w.lastTry = failures >= maxUnexplained
			err = s.advance(w)
			w.recycle()
		}
		if s.ctx.Err() != nil || errors.Is(err, errNotLocated) {
			continue
		}
		s.setPaused(q, err)
		if err == nil {
			failures = 0
			continue
		}
		if errors.Is(err, ErrDamaged) {
			return // The queue still counts as running, so it gets no other sender.
		}
		select {
		case <-time.After(pauses.Delay(failures, rand.Float64())):
		case <-s.ctx.Done():
		}
		failures++
	}
}

func (s *Spool) setPaused(q *queue, err error) {
	s.noteDamage(err)
	q.mu.Lock()
	before, table := q.paused, slog.String("table", q.durable.place.Table)
	q.paused = err
	q.mu.Unlock()
	if err != nil && before == nil {
		s.logger.Warn("the spool has paused a delivery", table, slog.Any("error", err))
	} else if err == nil && before != nil {
		s.logger.Info("the spool has resumed a delivery", table)
	}
}

// errNotLocated says that a window has waited for lookups in vain. The client paces and reports those.
var errNotLocated = errors.New("the bucket is not known yet")

// A fate is what can be done with a record now.
type fate uint8

const (
	wait fate = iota
	send
	sort
)

// advance sends or sorts the records at the front of the window, as far as they share that fate.
// It refuses those among them that are at fault. The error is why the queue must pause.
func (s *Spool) advance(w *window) error {
	s.find(w)
	var (
		first fate
		taken []*entry
		stuck error
	)
	for i := range w.entries {
		e := &w.entries[i]
		if atFault(e.err) {
			w.refuse(e, e.err)
			continue
		}
		if len(taken) == 0 {
			first = w.fateOf(e)
		}
		if first == wait {
			stuck = e.err
			if stuck == nil || errors.Is(stuck, context.Canceled) {
				stuck = errNotLocated
			}
		}
		if first == wait || w.fateOf(e) != first {
			break
		}
		taken = append(taken, e)
	}

	if len(taken) > 0 {
		w.queue.window = min(2*w.queue.window, maxWindow)
	}
	if first == send {
		stuck = s.send(w, taken)
	}
	if first == sort {
		return s.sort(w, taken)
	}
	return errors.Join(stuck, s.settle(w))
}

// sort moves the entries to the queues of their spots. On a full disk it moves one chunk of them
// and waits until that is delivered, because only a copy that is deleted soon never takes up space in a table.
func (s *Spool) sort(w *window, entries []*entry) error {
	full := func() bool { return !s.store.HasRoom(maxWindow, 0) }
	if full() {
		first := entries[0].chunk
		entries, w.queue.window = slices.DeleteFunc(entries, func(e *entry) bool { return e.chunk != first }), chunkCost
	}
	for _, e := range entries {
		w.move(e)
	}
	err := s.settle(w)
	looks := backoff.Range{Initial: time.Millisecond, Max: time.Second}
	for i := 0; err == nil && s.ctx.Err() == nil && full() && s.isSending(w.header.place.Table); i++ {
		select {
		case <-time.After(looks.Delay(i, rand.Float64())):
		case <-s.ctx.Done():
		}
	}
	return err
}

// find gives each entry its spot, with lookups for those that have no bucket.
func (s *Spool) find(w *window) {
	var missing []*entry
	var records []*sluice.Record
	for i := range w.entries {
		e := &w.entries[i]
		if e.spot = s.finder.Find(&e.record); !e.spot.Located {
			missing, records = append(missing, e), append(records, &e.record)
		}
	}
	if len(missing) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, awaitLookups)
	defer cancel()
	for i, result := range s.finder.Await(ctx, records) {
		missing[i].spot, missing[i].err = s.finder.Find(result.Record), result.Err
	}
}

func (w *window) fateOf(e *entry) fate {
	own, spot := &w.header.place, e.spot.Place
	if e.spot.Keyless && spot.Buckets == own.Buckets {
		spot.Index = own.Index
	}
	switch {
	case spot.Located && spot == *own && !w.header.sorting:
		return send
	case spot.Located:
		return sort
	case own.Located || spot.Whole() || spot == *own:
		return wait
	default: // The record gets a queue for the keys that cannot be located, so that it delays no others.
		return sort
	}
}

// atFault reports whether a record has failed for a fault of its own, and would fail again.
func atFault(err error) bool {
	e := lasting(err)
	return e != nil && (e.Outcome == sluice.NotApplied || errors.Is(e.Cause, sluice.ErrTooLarge))
}

func unexplained(err error) bool { return lasting(err) != nil && !atFault(err) }

// lasting returns the error if its cause will not pass and may be the record's own, and otherwise nil.
func lasting(err error) *sluice.Error {
	e, failed := errors.AsType[*sluice.Error](err)
	others := []error{sluice.ErrFenced, sluice.ErrAborted, sluice.ErrClosed, context.Canceled}
	if !failed || e.Temporary || driver.IsPermanent(e.Cause) || slices.ContainsFunc(others, func(cause error) bool { return errors.Is(e.Cause, cause) }) {
		return nil
	}
	return e
}

// send delivers the entries through an ordered stream, so that none is stored unless the earlier ones of its key are.
func (s *Spool) send(w *window, entries []*entry) (stuck error) {
	records := make([]*sluice.Record, len(entries))
	for i, e := range entries {
		records[i] = e.outgoing(&w.header.place)
	}
	in := make(chan []*sluice.Record, 1)
	in <- records
	close(in)
	ctx, withdraw := context.WithCancel(s.ctx)
	defer withdraw()
	results, settle := s.client.StreamBatches(ctx, in, sluice.InOrder()), time.NewTicker(settleEvery)
	defer settle.Stop()
	// kept is the keys of the records that stay. Their later ones stay too, even if applied, so that each key ends with its last.
	var kept map[string]bool
	for len(entries) > 0 {
		select {
		case <-settle.C:
			_ = s.settle(w) // The store keeps what it could not write, and the last call reports it.
			if now := s.finder.Find(&entries[0].record); now.Place != w.header.place {
				withdraw() // The bucket has been replaced, and the window would wait for the sickest of its successors.
			}
		case some := <-results:
			for i, result := range some {
				switch e := entries[i]; {
				case result.Err == nil && !kept[string(e.record.Key)]:
					w.finish(e)
					s.deliveredCount.Add(1)
				case atFault(result.Err), w.lastTry && unexplained(result.Err) && e == &w.entries[0]:
					w.refuse(e, result.Err)
				default:
					if kept == nil {
						kept, w.queue.window = map[string]bool{}, chunkCost
					}
					kept[string(e.record.Key)] = kept[string(e.record.Key)] || !errors.Is(result.Err, sluice.ErrAborted)
					if stuck == nil && ctx.Err() == nil && !errors.Is(result.Err, sluice.ErrAborted) {
						stuck = result.Err
					}
				}
			}
			entries = entries[len(some):]
		}
	}
	return stuck
}

// outgoing returns the record as it is sent from a queue of that place.
func (e *entry) outgoing(from *place.Place) *sluice.Record {
	r := &e.record
	if e.spot.Keyless { // Otherwise the window could spread over several buckets, and wait for the sickest.
		r.Bucket = sluice.BucketNumber(int(from.Index))
	}
	if e.spot.Dated && r.Timestamp.IsZero() {
		r.Timestamp = time.UnixMilli(e.chunk.origin.unixMilli)
	}
	return r
}

// settle has the writer record what has become of the window's records so far.
func (s *Spool) settle(w *window) error {
	r := w.takeRequest()
	if r == nil {
		return nil
	}
	if n := len(r.refusals); n > 0 {
		s.logger.Warn("the spool keeps refused records", slog.String("table", w.header.place.Table), slog.Int("records", n), slog.String("cause", r.refusals[0].Cause))
	}
	if err := s.submit(r); err != nil {
		return fmt.Errorf("the spool's disk: %w", err)
	}
	return nil
}
