package kafkasim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// invalid ends the value of a record that the brokers refuse.
const invalid = "invalid"

// An entry is what the test knows of one record. Its id is its place in run.entries, and starts its value.
type entry struct {
	id     int
	sender *sender
	sent   sluice.Record
	// at is when it was offered to the client, and resolved when its result came.
	at, resolved time.Time
	bad          bool
	// last marks the records that are sent when all faults are over.
	last    bool
	results []sluice.Result
}

func (e *entry) String() string {
	return fmt.Sprintf("record %d (%s %q, %d bytes, sent at %v)", e.id, e.sent.Table, e.sent.Key, len(e.sent.Value), e.at.Sub(e.sender.start))
}

// A sender is one goroutine that sends records through one entry point.
type sender struct {
	*run
	roll *rand.Rand
	// hasty senders give some records a short deadline, and backfilling ones date most records two days back.
	hasty, backfilling bool
	streams, ordered   bool
}

func (r *run) newSender() *sender {
	s := &sender{run: r, roll: r.fork()}
	s.hasty, s.backfilling = s.roll.IntN(3) == 0, r.effects.has(forgets) && s.roll.IntN(4) > 0
	s.streams = s.roll.IntN(2) == 0
	s.ordered = s.streams && s.roll.IntN(2) == 0
	return s
}

func (s *sender) work() {
	switch ctx := context.Background(); {
	case s.streams:
		s.stream(ctx)
	case s.roll.IntN(3) == 0:
		for burst := range s.bursts {
			s.observe(s.client.Do(ctx, burst)...)
		}
	default:
		for burst := range s.bursts {
			for _, record := range burst {
				if err := s.client.Send(ctx, record, func(result sluice.Result) { s.observe(result) }); err != nil {
					s.observe(sluice.Result{Record: record, Outcome: sluice.NotApplied, Err: err})
				}
			}
		}
	}
}

func (s *sender) stream(ctx context.Context) {
	var opts []sluice.CallOption
	if s.ordered {
		opts = append(opts, sluice.InOrder())
	}
	in := make(chan []*sluice.Record)
	go func() {
		defer close(in)
		for burst := range s.bursts {
			in <- burst
		}
	}()
	for results := range s.client.StreamBatches(ctx, in, opts...) {
		s.observe(results...)
	}
}

// bursts yields groups of records until the trouble is over. Some come close enough to be in flight together.
func (s *sender) bursts(yield func([]*sluice.Record) bool) {
	for time.Since(s.start) < troubleFor {
		time.Sleep(upTo(s.roll, pick(s.roll, 2*latency, 2*latency, time.Second)))
		var burst []*sluice.Record
		for range pick(s.roll, 1, 1, 3, 20) {
			burst = append(burst, s.drawRecord())
		}
		if !yield(burst) {
			return
		}
	}
}

func (s *sender) drawRecord() *sluice.Record {
	record := sluice.Record{Table: pick(s.roll, topics...)}
	if s.roll.IntN(10) > 0 {
		record.Key = fmt.Append(nil, "key", s.roll.IntN(12))
	}
	if s.hasty && s.roll.IntN(20) == 0 {
		record.Deadline = time.Now().Add(upTo(s.roll, pick(s.roll, 5*latency, 2*time.Second)))
	}
	if s.backfilling && s.roll.IntN(10) > 0 {
		record.Timestamp = time.Now().Add(-48 * time.Hour)
	}
	if !s.badRecords || s.roll.IntN(100) > 0 {
		return s.enter(&entry{sent: record}, strings.Repeat("x", s.roll.IntN(pick(s.roll, 20, 3000))))
	}
	size := pick(s.roll, 0, 0, 20<<10, 1200<<10)
	if size == 0 {
		return s.enter(&entry{sent: record, bad: true}, invalid)
	}
	return s.enter(&entry{sent: record, bad: true}, strings.Repeat("x", size))
}

// enter books an entry, and returns a copy of its record for the client.
func (s *sender) enter(e *entry, filling string) *sluice.Record {
	s.locked(func() {
		e.id, e.sender, e.at = len(s.entries), s, time.Now()
		e.sent.Value, e.sent.Tag = fmt.Appendf(nil, "%d %s", e.id, filling), e
		s.entries = append(s.entries, e)
	})
	record := e.sent
	record.Value = fmt.Appendf(nil, "%s", e.sent.Value)
	return &record
}

// observe books results, and then spoils their records, as an owner may.
func (s *sender) observe(results ...sluice.Result) {
	s.locked(func() {
		for _, result := range results {
			e := result.Record.Tag.(*entry)
			if e.results, e.resolved = append(e.results, result), time.Now(); result.Err != nil {
				s.note("%v: %v", e, result.Err)
			}
			clear(result.Record.Value)
		}
	})
}

// checkRecovery sends the records that must be applied because all faults are over.
func (r *run) checkRecovery() {
	time.Sleep(40 * time.Second) // nothing closes a connection to a process that has ended, so the client must drop it as idle
	if r.effects.has(recreates | forgets) {
		r.writeToEveryPartition(false) // the write that finds a topic replaced or its producer forgotten may end Unknown
	}
	r.writeToEveryPartition(true)
}

func (r *run) writeToEveryPartition(last bool) {
	s := &sender{run: r}
	var records []*sluice.Record
	for _, topic := range topics {
		for p := range r.partitions {
			record := sluice.Record{Table: topic, Bucket: sluice.BucketNumber(p), Deadline: time.Now().Add(20 * time.Second)}
			records = append(records, s.enter(&entry{sent: record, last: last}, ""))
		}
	}
	s.observe(r.client.Do(r.t.Context(), records)...)
}
