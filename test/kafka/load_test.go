//go:build clusters

package kafka

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

// A steadyLoad sends about 2,000 numbered records a second, to each partition in turn.
type steadyLoad struct {
	client     *sluice.Client
	topic      string
	partitions int
	stop       func()

	mu    sync.Mutex
	fates []fate
}

// A fate is what a record's results said.
type fate struct {
	results int
	outcome sluice.Outcome
	offset  int64
	took    time.Duration
}

// hasty records have a deadline that an outage misses, so that all three outcomes occur.
func hasty(n int) bool { return n%101 == 0 }

func startLoad(t *testing.T, client *sluice.Client, topic string, partitions int) *steadyLoad {
	l := &steadyLoad{client: client, topic: topic, partitions: partitions}
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			for range 20 {
				l.send()
			}
		}
	})
	l.stop = func() { cancel(); sending.Wait() }
	t.Cleanup(l.stop)
	return l
}

func (l *steadyLoad) send() {
	l.mu.Lock()
	n, start := len(l.fates), time.Now()
	l.fates = append(l.fates, fate{})
	l.mu.Unlock()

	r := &sluice.Record{Table: l.topic, Bucket: sluice.BucketNumber(n % l.partitions), Key: keyOf(n), Value: valueOf(n)}
	if hasty(n) {
		r.Deadline = start.Add(500 * time.Millisecond)
	}
	note := func(result sluice.Result) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fates[n] = fate{l.fates[n].results + 1, result.Outcome, result.Offset, time.Since(start)}
	}
	if err := l.client.Send(context.Background(), r, note); err != nil {
		note(sluice.Result{Outcome: sluice.NotApplied})
	}
}

func (l *steadyLoad) sent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.fates)
}

// awaitProgress returns how long it takes until every partition has applied a record that was sent after the call.
func (l *steadyLoad) awaitProgress(t *testing.T) time.Duration {
	t.Helper()
	from, start := l.sent(), time.Now()
	eventually(t, "every partition takes records", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		flowing := make([]bool, l.partitions)
		for n := from; n < len(l.fates); n++ {
			flowing[n%l.partitions] = flowing[n%l.partitions] || l.fates[n].outcome == sluice.Applied
		}
		return !slices.Contains(flowing, false)
	})
	return time.Since(start).Round(100 * time.Millisecond)
}

// audit ends the load, and compares its results with what the Java consumer finds.
func (l *steadyLoad) audit(t *testing.T, brokers *cluster.Kafka) (outcomes map[sluice.Outcome]int) {
	l.stop()
	require.NoError(t, l.client.Flush(t.Context()))
	stored, err := brokers.Consume(t.Context(), l.topic)
	require.NoError(t, err)

	found, next := make([]bool, len(l.fates)), make([]int, l.partitions)
	for _, r := range stored {
		n := numberOf(r.Value)
		switch f := l.fates[n]; {
		case int(r.Partition) != n%l.partitions || !bytes.Equal(r.Value, valueOf(n)):
			t.Fatalf("record %d is damaged, or in partition %d", n, r.Partition)
		case n < next[r.Partition]:
			t.Fatalf("record %d comes after record %d", n, next[r.Partition]-1)
		case f.outcome == sluice.NotApplied:
			t.Fatalf("record %d is stored, although it was not applied", n)
		case f.outcome == sluice.Applied && f.offset != r.Offset:
			t.Fatalf("record %d is at offset %d, but its result said %d", n, r.Offset, f.offset)
		}
		found[n], next[r.Partition] = true, n+1
	}
	outcomes = map[sluice.Outcome]int{}
	var slowest time.Duration
	for n, f := range l.fates {
		require.Equal(t, 1, f.results, "results of record %d", n)
		require.True(t, f.outcome == sluice.Applied || hasty(n), "record %d had time enough", n)
		require.True(t, f.outcome != sluice.Applied || found[n], "record %d was applied, and is lost", n)
		outcomes[f.outcome]++
		slowest = max(slowest, f.took)
	}
	assert.Zero(t, l.client.Stats().Panics)
	t.Logf("%d stored; outcomes %v; the slowest took %v", len(stored), outcomes, slowest)
	return outcomes
}
