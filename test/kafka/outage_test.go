package kafka

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

func TestBrokersThatRefuseConnectionsShowInStatsAndLeadTheErrors(t *testing.T) {
	s := newScene(t, setup{})
	s.put("before")
	seeds := s.fake.ListenAddrs()
	s.fake.Close()

	for name, client := range map[string]*sluice.Client{"connected": s.client, "lazy": open(t, seeds, sluice.WithLazyConnect())} {
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		err := client.DoOne(ctx, record("lost")).Err
		cancel()
		require.ErrorIs(t, err, syscall.ECONNREFUSED, name)
		require.ErrorIs(t, err, sluice.ErrLocateTimeout, name)
		require.Regexp(t, `connection refused.* \(gave up: timed out locating`, err.Error(), name)
		wait, _ := sluice.RetryAfter(err)
		require.Greater(t, wait, 100*time.Millisecond, name)

		nodes := client.Stats().Nodes
		require.Len(t, nodes, len(seeds), name)
		for _, node := range nodes {
			require.True(t, node.Unreachable, name)
			require.Contains(t, node.LastError, "connection refused", name)
		}
	}
}

func TestStatsShowWhatCompressionSaves(t *testing.T) {
	s := newScene(t, setup{})
	client := openWith(t, kafka.Config{Seeds: s.fake.ListenAddrs(), Compression: kafka.Zstd})
	requireApplied(t, client.DoOne(s.ctx, &sluice.Record{Table: topic, Value: make([]byte, 100_000)}))
	stats := client.Stats()
	require.GreaterOrEqual(t, stats.SentBytes, int64(100_000))
	require.InDelta(t, 500, stats.CompressedBytes, 450)
}
