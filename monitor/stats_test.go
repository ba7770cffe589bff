package monitor_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/monitor"
)

func TestStatsSayWhatIsHeldBackPerTableNodeAndBucket(t *testing.T) {
	play(t, func(s *scene) {
		s.send(1, 1)
		s.cluster.Node(0).LockDisk(true)
		s.send(0, 3)
		stats := s.client.Stats()
		require.Len(s, stats.Nodes, 2)
		require.Len(s, stats.Tables[0].Buckets, 1)
		table, node, bucket := stats.Tables[0], stats.Nodes[0], stats.Tables[0].Buckets[0]

		backlog := sluice.Backlog{Records: 3, Bytes: 3 * (100 + 320), Oldest: time.Second}
		assert.Equal(s, []sluice.Backlog{backlog, backlog, backlog}, []sluice.Backlog{table.Backlog, node.Backlog, bucket.Backlog})
		hold := sluice.Hold{Reason: sluice.ReasonDisk, Scope: sluice.ScopeNode, Left: diskBackoff - time.Second}
		assert.Equal(s, []sluice.Hold{hold}, node.Holds)
		assert.Contains(s, bucket.Holds, hold)
		assert.Equal(s, hold.Left, bucket.NextAttempt)
		assert.Contains(s, node.LastError, "disk")
		assert.Contains(s, bucket.LastError, "disk")
		assert.Equal(s, sluice.NodeStats{ID: "1", Addr: s.cluster.Node(1).Addr()}, stats.Nodes[1])

		s.cluster.Node(0).LockDisk(false)
		s.flush()
		stats = s.client.Stats()
		assert.Equal(s, diskBackoff, stats.Throttled)
		assert.Greater(s, stats.SentBytes, stats.AppliedBytes)
		assert.Equal(s, []sluice.TableStats{{Name: "orders"}}, stats.Tables)
		assert.Empty(s, stats.Nodes[0].LastError)
	})
}

func TestStatsTellAFailingLookupAndASilentNodeFromAHold(t *testing.T) {
	play(t, func(s *scene) {
		s.cluster.SetLookups(embedded.Lookups{Refuse: true})
		s.send(0, 2)
		table := s.client.Stats().Tables[0]
		assert.Equal(s, 2, table.Unlocated)
		assert.NotEmpty(s, table.LastError)

		s.cluster.SetLookups(embedded.Lookups{})
		s.flush()
		s.cluster.Node(0).Freeze(true)
		s.send(0, 1)
		time.Sleep(20 * time.Second)
		assert.True(s, s.client.Stats().Nodes[0].Silent)
		time.Sleep(10 * time.Second)
		assert.EqualValues(s, 1, s.client.Stats().Timeouts)
		assert.Zero(s, s.client.Stats().Throttled)
	})
}

func TestStatsCountOutcomesAndRefusalsByReason(t *testing.T) {
	play(t, func(s *scene) {
		s.send(0, 1)
		s.table.Bucket(0).LockDisk(true)
		s.table.Bucket(1).LoseAnswers(1)
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		s.client.Do(ctx, []*sluice.Record{order(0), order(0), order(1), {}})
		s.client.DoOne(ctx, order(0))
		for s.client.TrySend(order(0), nil) == nil {
		}
		stats := s.client.Stats()
		assert.Equal(s, []int64{1, 2, 1}, []int64{stats.Applied, stats.NotApplied, stats.Unknown})
		assert.Equal(s, sluice.Refusals{Full: 1, Invalid: 1, Abandoned: 1}, stats.Refused)
	}, sluice.WithMemoryLimit(1<<20))
}

func TestStatsCountLookupsAndEvictionsByCause(t *testing.T) {
	play(t, func(s *scene) {
		s.send(0, 1)
		s.table.Bucket(0).Move(s.cluster.Node(1))
		s.send(0, 1)
		assert.EqualValues(s, 1, s.client.Stats().Lookups.Miss)
		assert.EqualValues(s, 2, s.client.Stats().Lookups.Total())
		assert.Equal(s, sluice.Evictions{NotServed: 1}, s.client.Stats().Evictions)

		s.cluster.Node(1).Kill()
		s.table.Bucket(0).Move(nil)
		s.send(0, 1)
		assert.Positive(s, s.client.Stats().Evictions.DialRefused)
		assert.Positive(s, s.client.Stats().Lookups.Lost)

		require.NoError(s, s.cluster.Heal())
		s.flush()
		refreshes := s.client.Stats().Lookups.Refresh
		for range 40 {
			s.send(0, 1)
		}
		assert.Greater(s, s.client.Stats().Lookups.Refresh, refreshes)
	}, sluice.WithLocationMaxAge(30*time.Second))
}

func TestAStalledStreamShowsInStatsOnThePageAndInTheMetrics(t *testing.T) {
	play(t, func(s *scene) {
		scrape, handler := scraper(s.T, s.client.Stats), monitor.Handler(s.client.Stats)
		s.table.Bucket(0).LockDisk(true)
		in := make(chan *sluice.Record, 4000)
		for i := range cap(in) {
			in <- order(i % 2)
		}
		close(in)
		var reader sync.WaitGroup
		reader.Go(func() {
			for result := range s.client.Stream(s.Context(), in) {
				assert.NoError(s, result.Err)
			}
		})
		time.Sleep(3 * time.Second)
		assert.NotEmpty(s, in, "the stream has stopped taking input")
		assert.Equal(s, 1, s.client.Stats().Waiters)
		assert.Contains(s, get(handler, "/").Body.String(), "Waiting for room:</b> 1 caller or stream<")
		assert.Contains(s, scrape(), "\nsluice_memory_waiters 1\n")

		s.table.Bucket(0).LockDisk(false)
		reader.Wait()
		assert.NotContains(s, get(handler, "/").Body.String(), "Waiting for room:")
		assert.Contains(s, scrape(), "\nsluice_memory_waiters 0\n")
	}, sluice.WithMemoryLimit(1<<20))
}
