package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/scenario/audit"
)

const (
	// Records are offered in chunks, so that the clock and the channels cost little beside the client.
	chunkRecords = 256
	chunkBytes   = 64 << 10
	// catchUp is how long past the end an open-loop producer that is behind may go on.
	catchUp = time.Second
)

// A load is what the producers of a run share.
type load struct {
	Settings
	client   *sluice.Client
	workload *audit.Workload
	meter    *meter
	// limit is the most records that may be offered, and limited says that a producer has reached it.
	limit   int64
	limited atomic.Bool
	start   time.Time
	stop    context.CancelCauseFunc
	spares  sync.Pool
}

// A slot is a record with its times, counted from the start. It is reused after its result.
type slot struct {
	record       sluice.Record
	sequence     int64
	due, offered time.Duration
}

// A producer is one stream. Of the run's records it sends every Producers-th.
type producer struct {
	*load
	number int
	next   int64
	ledger audit.Ledger
}

// run returns when every record that it offered has a result.
func (p *producer) run(ctx context.Context) {
	length := p.Duration
	if p.Rate > 0 {
		length += catchUp
	}
	offering, cancel := context.WithDeadline(ctx, p.start.Add(length))
	defer cancel()

	chunks := make(chan []*sluice.Record)
	// The stream does not share the deadline, which would refuse the records that are waiting for room.
	results := p.client.StreamBatches(context.WithoutCancel(ctx), chunks)
	go p.offer(offering, chunks)
	for chunk := range results {
		p.collect(chunk)
	}
}

func (p *producer) offer(ctx context.Context, chunks chan<- []*sluice.Record) {
	defer close(chunks)
	for p.position() < p.limit {
		if !p.awaitTurn(ctx) {
			return
		}
		chunk := p.nextChunk()
		select {
		case chunks <- chunk:
			p.meter.offered(len(chunk))
		case <-ctx.Done():
			return
		}
	}
	p.limited.Store(true)
}

// position is the place of the producer's next record among all of the run's.
func (p *producer) position() int64 { return p.next*int64(p.Producers) + int64(p.number) }

// nextDue depends on the schedule alone, however far behind the client is.
func (p *producer) nextDue() time.Duration {
	if p.Rate == 0 {
		return 0
	}
	return p.due(p.position())
}

func (p *producer) awaitTurn(ctx context.Context) bool {
	if early := p.nextDue() - time.Since(p.start); early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// nextChunk makes the records that are due by now.
func (p *producer) nextChunk() []*sluice.Record {
	now := time.Since(p.start)
	chunk := make([]*sluice.Record, 0, min(chunkRecords, chunkBytes/p.Size+1))
	for len(chunk) < cap(chunk) && p.position() < p.limit && p.nextDue() <= now {
		s := p.spare()
		s.sequence, s.due, s.offered = p.next, p.nextDue(), now
		p.workload.Fill(audit.ID{Producer: p.number, Sequence: p.next}, s.record.Key, s.record.Value)
		chunk = append(chunk, &s.record)
		p.next++
	}
	return chunk
}

func (l *load) spare() *slot {
	if s, ok := l.spares.Get().(*slot); ok {
		return s
	}
	s := new(slot)
	bytes := make([]byte, audit.KeySize+l.Size)
	s.record = sluice.Record{Table: l.Table, Key: bytes[:audit.KeySize:audit.KeySize], Value: bytes[audit.KeySize:], Tag: s}
	return s
}

func slotOf(result *sluice.Result) *slot { return result.Record.Tag.(*slot) }

func (p *producer) collect(results []sluice.Result) {
	p.meter.finished(results, time.Since(p.start))
	for i := range results {
		result := &results[i]
		if p.ReadBack {
			p.ledger.Enter(slotOf(result).sequence, result.Outcome)
		}
		// The records are all alike, so what is wrong with one is wrong with the rest.
		if result.Outcome == sluice.NotApplied && !sluice.Retriable(result.Err) {
			p.stop(result.Err)
		}
		p.spares.Put(slotOf(result))
	}
}
