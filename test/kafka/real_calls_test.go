//go:build clusters

package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

// callTopicBytes is the largest batch that the topics of a callLog take.
const callTopicBytes = 16 << 10

// A callLog makes atomic calls to two topics, and keeps their results to compare with what a Java consumer reads.
type callLog struct {
	brokers *cluster.Kafka
	topics  [2]string
	made    atomic.Int64

	mu    sync.Mutex
	calls [][]sluice.Result
}

// newCallLog returns a log that is checked after the test and its subtests, once their clients are closed.
func newCallLog(t *testing.T, brokers *cluster.Kafka) *callLog {
	l := &callLog{brokers: brokers, topics: [2]string{newName(), newName()}}
	for _, topic := range l.topics {
		settings := map[string]string{"max.message.bytes": fmt.Sprint(callTopicBytes)}
		require.NoError(t, brokers.CreateTopic(t.Context(), topic, 3, len(brokers.Seeds()), settings))
	}
	t.Cleanup(func() { l.check(t) })
	return l
}

// do makes a call of three new records and the extra ones.
func (l *callLog) do(ctx context.Context, client *sluice.Client, extra ...*sluice.Record) []sluice.Result {
	n := l.made.Add(1)
	var records []*sluice.Record
	for i := range 3 {
		records = append(records, &sluice.Record{Table: l.topics[i%2], Key: fmt.Appendf(nil, "%d/%d", n, i), Value: []byte("v")})
	}
	results := client.Do(ctx, append(records, extra...), sluice.Atomic())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, results)
	return results
}

// keepCalling has goroutines make calls that must be Applied, until stop is called.
func (l *callLog) keepCalling(t *testing.T, client *sluice.Client, goroutines int) (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range goroutines {
		callers.Go(func() {
			for !stopped.Load() && assert.NoError(t, l.do(context.Background(), client)[0].Err) {
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		callers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (l *callLog) check(t *testing.T) {
	offsets := map[string]int64{}
	for _, topic := range l.topics {
		records, err := l.brokers.ConsumeCommitted(context.Background(), topic)
		require.NoError(t, err)
		for _, r := range records {
			_, twice := offsets[string(r.Key)]
			require.False(t, twice, "record %s is committed twice", r.Key)
			offsets[string(r.Key)] = r.Offset
		}
	}
	outcomes, explained := map[sluice.Outcome]int{}, 0
	for _, results := range l.calls {
		outcome := results[0].Outcome
		_, committed := offsets[string(results[0].Record.Key)]
		outcomes[outcome]++
		if outcome != sluice.Unknown {
			require.Equal(t, outcome == sluice.Applied, committed, "call %s is %v: %v", results[0].Record.Key, outcome, results[0].Err)
		}
		for _, result := range results {
			require.Equal(t, outcome, result.Outcome)
			if result.Record.Op == sluice.CommitOffset {
				continue
			}
			offset, read := offsets[string(result.Record.Key)]
			require.Equal(t, committed, read, "call %s is committed in part", results[0].Record.Key)
			if read {
				explained++
			}
			if outcome == sluice.Applied {
				require.Equal(t, offset, result.Offset)
			}
		}
	}
	require.Equal(t, len(offsets), explained)
	t.Logf("calls by outcome: %v", outcomes)
}
