package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

const (
	// Records are offered in chunks, so that the clock and the channels cost little beside the client.
	chunkRecords = 256
	chunkBytes   = 64 << 10
	// catchUp is how long past the end an open-loop producer that is behind may go on.
	catchUp = time.Second
)

// A load is what the producers share during one phase of a run: loading the keys, warming up, or being measured.
type load struct {
	Settings
	client   *sluice.Client
	workload *audit.Workload
	replay   *Replay
	meter    *meter
	// eachKey has the records take the keys in turn.
	eachKey bool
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
	key, value   []byte
	sequence     int64
	due, offered time.Duration
}

// A producer is one stream. Of the run's records it sends every Producers-th.
type producer struct {
	*load
	number int
	// next counts its records in this phase, and puts those of the whole run that are not gets.
	next, puts int64
	ledger     audit.Ledger
	random     *rand.Rand
	// skewed is nil if all keys are equally likely.
	skewed *zipf
}

func newProducer(s Settings, number int) *producer {
	p := &producer{number: number, random: rand.New(rand.NewPCG(s.Seed, uint64(number)))}
	if s.Skew > 0 {
		p.skewed = newZipf(s.Skew, s.Keys)
	}
	return p
}

// run returns when every record that it offered has a result.
func (p *producer) run(ctx context.Context, l *load) {
	p.load, p.next = l, 0
	length := p.Duration
	if p.Rate > 0 {
		length += catchUp
	}
	offering, cancel := context.WithDeadline(ctx, p.start.Add(length))
	defer cancel()

	chunks := make(chan []*sluice.Record)
	// The stream does not share the deadline, which would refuse the records that are waiting for room.
	var options []sluice.CallOption
	if p.Atomic > 0 {
		options = append(options, sluice.Atomic())
	}
	results := p.client.StreamBatches(context.WithoutCancel(ctx), chunks, options...)
	go p.offer(offering, chunks)
	for chunk := range results {
		p.collect(chunk)
	}
}

func (p *producer) offer(ctx context.Context, chunks chan<- []*sluice.Record) {
	defer close(chunks)
	for p.position() < p.limit {
		if !wait.Sleep(ctx, p.nextDue()-time.Since(p.start)) {
			return
		}
		putsBefore := p.puts
		chunk := p.nextChunk()
		select {
		case chunks <- chunk:
			p.meter.offered(len(chunk))
		case <-ctx.Done():
			p.puts = putsBefore // The ledger allows no gap before the next phase's records.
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
	// The records of an atomic call are all due with its first.
	return p.due(p.position() - p.next%int64(max(p.Atomic, 1))*int64(p.Producers))
}

// nextChunk makes the records that are due by now, or those of one atomic call.
func (p *producer) nextChunk() []*sluice.Record {
	now := time.Since(p.start)
	chunk := make([]*sluice.Record, 0, cmp.Or(p.Atomic, min(chunkRecords, chunkBytes/p.Size+1)))
	for len(chunk) < cap(chunk) && p.position() < p.limit && p.nextDue() <= now {
		s := p.spare()
		s.due, s.offered = p.nextDue(), now
		p.fill(s)
		chunk = append(chunk, &s.record)
		p.next++
	}
	return chunk
}

// fill makes the producer's next record.
func (p *producer) fill(s *slot) {
	r := &s.record
	r.Op, r.Key, r.Value = sluice.Put, s.key, s.value
	switch {
	case p.Gets > 0 && (p.puts > 0 || p.Keys > 0) && p.random.Float64() < p.Gets:
		r.Op, r.Value = sluice.Get, nil
		p.workload.FillKey(audit.ID{Producer: p.number, Sequence: p.random.Int64N(max(p.puts, 1))}, s.key)
	case p.replay != nil:
		line := p.replay.lines[p.position()%int64(len(p.replay.lines))]
		r.Key, r.Value, r.Fields = line.key, line.value, line.fields
	default:
		s.sequence = p.puts
		p.workload.Fill(audit.ID{Producer: p.number, Sequence: p.puts}, s.key, s.value)
		p.puts++
	}
	if p.Keys > 0 {
		r.Key = s.key
		p.workload.FillKey(audit.ID{Sequence: p.drawKey()}, s.key)
	}
}

func (p *producer) drawKey() int64 {
	switch {
	case p.eachKey:
		return p.position()
	case p.skewed != nil:
		return p.skewed.draw(p.random)
	default:
		return p.random.Int64N(p.Keys)
	}
}

func (l *load) spare() *slot {
	if s, ok := l.spares.Get().(*slot); ok {
		return s
	}
	size := audit.KeySize
	if l.replay == nil {
		size += l.Size
	}
	bytes := make([]byte, size)
	s := &slot{key: bytes[:audit.KeySize:audit.KeySize], value: bytes[audit.KeySize:]}
	s.record = sluice.Record{Table: l.Table, Tag: s}
	return s
}

func slotOf(result *sluice.Result) *slot { return result.Record.Tag.(*slot) }

func (p *producer) collect(results []sluice.Result) {
	p.meter.finished(results, time.Since(p.start))
	for i := range results {
		result := &results[i]
		if p.ReadBack && result.Record.Op == sluice.Put {
			p.ledger.Enter(slotOf(result).sequence, result.Outcome)
		}
		// What is wrong with one record will be wrong with many more, and would spoil the figures. So would a missing key.
		lasting := result.Outcome == sluice.NotApplied && !sluice.Retriable(result.Err) && !errors.Is(result.Err, sluice.ErrAborted)
		if lasting || p.eachKey && result.Err != nil {
			p.stop(result.Err)
		}
		p.spares.Put(slotOf(result))
	}
}
