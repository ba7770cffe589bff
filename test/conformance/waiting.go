package conformance

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

func deadlineSparesNeighbours(t *trial) {
	c, records := t.open(sluice.WithLinger(forever)), t.records(4)
	for _, r := range records {
		r.Key = records[0].Key
	}
	first := c.DoOne(t.ctx, records[0])

	hasty := records[2]
	hasty.Deadline = time.Now().Add(100 * time.Millisecond)
	sent := t.send(t.ctx, c, records[1:])
	expired, _ := receive(t, sent.results)
	t.Same(hasty, expired.Record)
	t.False(time.Now().Before(hasty.Deadline), "it expired early")
	t.refused(expired, context.DeadlineExceeded)
	t.NotErrorIs(expired.Err, sluice.ErrThrottled)
	t.True(sluice.Retriable(expired.Err))

	t.NoError(c.Flush(t.ctx))
	sent.count--
	neighbours := append(sent.wait(t), first)
	t.applied(neighbours...)
	t.audit(t.match(records, append(neighbours, expired)))
}

func sendOutlivesItsContext(t *trial) {
	c, records := t.open(sluice.WithLinger(forever)), t.records(rows)
	ctx, cancel := context.WithCancel(t.ctx)
	sent := t.send(ctx, c, records)
	cancel()
	t.NoError(c.Flush(t.ctx))
	t.allStored(records, sent.wait(t))
}

func streamEndsWithItsContext(t *trial) {
	c, records := t.open(), t.records(rows)
	ctx, cancel := context.WithCancel(t.ctx)
	in := make(chan *sluice.Record) // never closed
	out := c.Stream(ctx, in)
	for _, r := range records {
		in <- r
	}
	cancel()

	results := t.match(records, drain(t, out))
	for _, result := range results {
		// A record may have been taken from the channel, but not yet accepted.
		if result.Err != nil {
			t.refused(result, context.Canceled)
		}
	}
	t.audit(results)
}

func cancelledDo(t *trial) {
	c, others, abandoned := t.open(sluice.WithLinger(forever)), t.records(rows), t.records(rows)
	sent := t.send(t.ctx, c, others)
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	for _, result := range t.match(abandoned, c.Do(ctx, abandoned)) {
		t.refused(result, context.Canceled)
	}
	t.NoError(c.Flush(t.ctx))
	t.allStored(others, sent.wait(t))
}

func doExceedsMemory(t *trial) {
	const size = 4 << 10
	c := t.open(sluice.WithLinger(forever), sluice.WithMemoryLimit(smallMemory))
	t.Empty(c.Do(t.ctx, nil))
	records := t.padded(3*smallMemory/size, size)
	t.allStored(records, c.Do(t.ctx, records))
}

func flushSkipsLinger(t *trial) {
	c, records := t.open(sluice.WithLinger(forever)), t.records(rows)
	t.NoError(c.Flush(t.ctx), "with nothing to wait for")
	for _, r := range records {
		t.NoError(c.Send(t.ctx, r, nil))
	}
	t.NoError(c.Flush(t.ctx))
	t.EqualValues(len(records), c.Stats().Applied)
	t.Len(t.table.ReadBack(t.test), len(records))
}

// clogged returns a client whose room is taken by results that wait for their
// callbacks, and a function that lets those run and returns the results.
func clogged(t *trial) (*sluice.Client, func() []sluice.Result) {
	c := t.open(sluice.WithMemoryLimit(smallMemory))
	located := c.Do(t.ctx, t.records(rows))
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	t.test.Cleanup(release)

	records := t.padded(2*smallMemory/clogSize, clogSize)
	sent := sendAll(records, func(r *sluice.Record, done func(sluice.Result)) error {
		return c.TrySend(r, func(result sluice.Result) {
			<-gate
			done(result)
		})
	})
	stats := c.Stats()
	t.Positive(stats.Refused.Full)
	t.LessOrEqual(stats.MemoryUsed, stats.MemoryLimit)
	return c, func() []sluice.Result {
		release()
		return append(located, t.match(records, sent.wait(t))...)
	}
}

const clogSize = 4 << 10

func shedWithoutRoom(t *trial, e entry) {
	c, unclog := clogged(t)
	// More than the limit, in case that room has been freed since.
	records := t.padded(2*smallMemory/(16*clogSize), 16*clogSize)
	results := t.match(records, e.submit(t, c, records))
	t.True(slices.ContainsFunc(results, func(r sluice.Result) bool { return r.Err != nil }), "nothing was shed")
	for _, result := range results {
		if result.Err != nil {
			t.refused(result, sluice.ErrFull)
			t.True(sluice.Retriable(result.Err))
			wait, known := sluice.RetryAfter(result.Err)
			t.True(known && wait > 0, "RetryAfter is %v, %v", wait, known)
		}
	}
	t.audit(unclog(), results)
}

func sendWaitsForRoom(t *trial) {
	c, unclog := clogged(t)
	records := t.padded(2, 16*clogSize)
	ctx, cancel := context.WithTimeout(t.ctx, 100*time.Millisecond)
	defer cancel()
	impatient := t.send(ctx, c, records[:1]).wait(t)
	t.refused(impatient[0], sluice.ErrFull, context.DeadlineExceeded)

	accepted := make(chan pending, 1)
	go func() { accepted <- t.send(t.ctx, c, records[1:]) }()
	t.Eventually(func() bool { return c.Stats().Waiters == 1 }, patience, 5*time.Millisecond)
	earlier := unclog()
	sent, _ := receive(t, accepted)
	patient := sent.wait(t)
	t.applied(patient...)
	t.audit(earlier, impatient, patient)
}

func callbacksInOrder(t *trial) {
	records := t.records(25 * rows)
	results := viaSend()(t, t.open(sluice.WithLinger(0)), records)
	t.applied(results...)
	latest := map[string]int{}
	for _, result := range results {
		unit, n := t.unitOfOrder(result), result.Record.Tag.(int)
		t.GreaterOrEqual(n, latest[unit])
		latest[unit] = n
	}
}

func callbacksMayReenter(t *trial) {
	c, records := t.open(sluice.WithLogger(slog.New(slog.DiscardHandler))), t.records(2)
	records[1].Key = records[0].Key
	results, followUp := make(chan sluice.Result, 2), make(chan error, 1)
	t.NoError(c.Send(t.ctx, records[0], func(result sluice.Result) {
		results <- result
		c.Stats()
		followUp <- c.TrySend(records[1], func(result sluice.Result) { results <- result })
		panic("a bug of the caller's")
	}))
	err, _ := receive(t, followUp)
	t.NoError(err)
	t.allStored(records, pending{results, len(records)}.wait(t))
	t.NoError(c.Close(t.ctx))
	t.EqualValues(1, c.Stats().Panics)
}
