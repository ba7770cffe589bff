package conformance

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice"
)

func refusedAfterClose(t *trial, e entry) {
	c, records := t.open(), t.records(3*rows)
	t.NoError(c.Close(t.ctx))
	for i, result := range t.match(records, e.submit(t, c, records)) {
		// To an ordered stream the first refusal is also a failure to stop at.
		if i > 0 && errors.Is(result.Err, sluice.ErrAborted) {
			t.refused(result)
		} else {
			t.refused(result, sluice.ErrClosed)
		}
	}
	t.audit()
}

func closeDrains(t *trial) {
	c, records := t.open(sluice.WithLinger(forever)), t.records(5*rows)
	sent := t.send(t.ctx, c, records)
	type closing struct {
		err     error
		results int
	}
	const closers = 3
	closed := make(chan closing, closers)
	for range closers {
		go func() { closed <- closing{c.Close(t.ctx), len(sent.results)} }()
	}
	for range closers {
		got, _ := receive(t, closed)
		t.Equal(closing{nil, len(records)}, got)
	}
	t.allStored(records, sent.wait(t))
}

func closeAmongSenders(t *trial) {
	const senders = 4
	c := t.open(sluice.WithLinger(0))
	located := c.Do(t.ctx, t.records(rows))

	var records [senders][]*sluice.Record
	var sent [senders]pending
	var running sync.WaitGroup
	for i := range senders {
		records[i] = t.records(50 * rows)
	}
	firstResult, noteResult := context.WithCancel(t.ctx)
	defer noteResult()
	for i := range senders {
		running.Go(func() {
			sent[i] = sendAll(records[i], func(r *sluice.Record, done func(sluice.Result)) error {
				return c.Send(t.ctx, r, func(result sluice.Result) {
					noteResult()
					done(result)
				})
			})
		})
	}
	<-firstResult.Done()
	err := c.Close(firstResult) // which has ended, so nothing is waited for
	running.Wait()

	all := [][]sluice.Result{located}
	for i := range senders {
		results := t.match(records[i], sent[i].wait(t))
		for _, result := range results {
			if result.Err != nil {
				t.ErrorIs(result.Err, sluice.ErrClosed)
			}
		}
		all = append(all, results)
	}
	if stats := c.Stats(); stats.NotApplied+stats.Unknown > 0 {
		t.Error(err, "Close cut records short")
	}
	t.audit(all...)
}

func closeWithUnreadStream(t *trial) {
	c, records := t.open(), t.records(5*rows)
	out := c.Stream(t.ctx, feed(t.ctx, records))
	t.Eventually(func() bool { return c.Stats().Applied == int64(len(records)) }, patience, 5*time.Millisecond)
	t.NoError(c.Close(t.ctx))
	t.allStored(records, drain(t, out))
}

func closeLeavesNothing(t *trial) {
	before := goleak.IgnoreCurrent()
	c := t.open()
	for _, e := range allEntries {
		t.applied(e.submit(t, c, t.records(Buckets))...)
	}
	t.NoError(c.Close(t.ctx))
	// Each search waits a while, but a server in this process may take longer to notice.
	left := goleak.Find(before)
	for left != nil && t.ctx.Err() == nil {
		left = goleak.Find(before)
	}
	t.NoError(left)
}

func openNamesBadOptions(t *trial) {
	for name, option := range map[string]sluice.Option{
		"WithLinger":          sluice.WithLinger(-1),
		"WithMemoryLimit":     sluice.WithMemoryLimit(smallMemory - 1),
		"WithRequestTimeout":  sluice.WithRequestTimeout(0),
		"WithDeliveryTimeout": sluice.WithDeliveryTimeout(-time.Second),
		"WithMaxRetries":      sluice.WithMaxRetries(-2),
		"WithLocationMaxAge":  sluice.WithLocationMaxAge(-time.Second),
		"WithDiskBackoff":     sluice.WithDiskBackoff(2*time.Second, time.Second),
	} {
		_, err := sluice.Open(t.ctx, t.Driver, option)
		t.ErrorContains(err, name)
	}
}

func openFailsWithoutCluster(t *trial) {
	_, err := sluice.Open(t.ctx, t.Misconfigured)
	t.ErrorContains(err, "Seeds")
	t.NoError(t.ctx.Err(), "a bad config is not tried again")

	ctx, cancel := context.WithTimeout(t.ctx, 500*time.Millisecond)
	defer cancel()
	_, err = sluice.Open(ctx, t.Unreachable)
	t.ErrorIs(err, context.DeadlineExceeded, "an unreachable cluster is tried until the context ends")
}

func lazyOpenAndPing(t *trial) {
	_, err := sluice.Open(t.ctx, t.Misconfigured, sluice.WithLazyConnect())
	t.ErrorContains(err, "Seeds")

	down, err := sluice.Open(t.ctx, t.Unreachable, sluice.WithLazyConnect())
	t.NoError(err)
	t.ErrorContains(down.Ping(t.ctx), "does not answer")
	t.NoError(down.Close(t.ctx))
	t.ErrorIs(down.Ping(t.ctx), sluice.ErrClosed)

	c := t.open(sluice.WithLazyConnect())
	t.NoError(c.DoOne(t.ctx, t.records(1)[0]).Err)
	t.NoError(c.Ping(t.ctx))
}
