//go:build clusters

package hbase

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
)

func (s *scene) writtenBatches() int {
	n, err := s.hbase.WrittenBatches(s.table)
	s.NoError(err)
	return n
}

func TestAQuotaIsUsedUpWithFewRefusalsAndNoFailure(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		const quota, seconds = 1000, 12
		s := newScene(t, h) // of one region, so each request is one batch
		s.NoError(h.Throttle(s.ctx, s.table, quota))
		scout := s.open(hbase.Config{}, sluice.WithMaxRetries(0))
		s.Eventually(func() bool {
			e, refused := errors.AsType[*hbase.Exception](scout.Do(s.ctx, s.puts(quota*9/10, "x"))[0].Err)
			return refused && e.Name() == "RpcThrottlingException"
		}, patience, 200*time.Millisecond)

		before, began := s.writtenBatches(), time.Now()
		s.do(s.puts(quota*seconds, "x")...)
		used := seconds / time.Since(began).Seconds()
		accepted := s.writtenBatches() - before
		refused := int(s.client.Stats().Requests) - accepted
		t.Logf("%.0f%% of the quota, with %d requests accepted and %d refused", 100*used, accepted, refused)
		s.GreaterOrEqual(used, 0.9)
		s.LessOrEqual(refused, accepted)
		s.Positive(s.client.Stats().Throttled)
		s.Zero(s.client.Stats().Evictions.Total())
		s.Len(s.javaSees(), quota*seconds)
	})
}

func TestAfterALateAnswerAPutIsRepeatedAndAnIncrementIsNot(t *testing.T) {
	s := newScene(t, newer.get(t))
	s.do(s.put("warm", "x"))
	s.client = s.open(hbase.Config{}, sluice.WithRequestTimeout(2*time.Second))
	s.NoError(s.hbase.DelayWrites(s.table, 3*time.Second))
	var results []sluice.Result
	var running sync.WaitGroup
	running.Go(func() {
		results = s.client.Do(s.ctx, []*sluice.Record{s.record(sluice.Increment, "n", sluice.Int64("n", 1)), s.put("row", "first"), s.put("row", "last")})
	})
	s.Eventually(func() bool { return s.client.Stats().Timeouts > 0 }, patience, 20*time.Millisecond)
	s.NoError(s.hbase.DelayWrites(s.table, 0))
	running.Wait()

	s.Equal(sluice.Unknown, results[0].Outcome)
	s.NoError(errors.Join(results[1].Err, results[2].Err))
	s.Equal(map[string]string{"warm/d:v": "x", "n/d:n": "\x00\x00\x00\x00\x00\x00\x00\x01", "row/d:v": "last"}, s.javaSees())
	s.Zero(s.client.Stats().Evictions.Total())
}

func TestACrampedServerIsSentLess(t *testing.T) {
	const maxRequest = 1500 << 10
	h := startOwn(t, cluster.HBaseConfig{RegionServers: 1, Settings: map[string]string{
		"hbase.regionserver.handler.count":               "2",
		"hbase.ipc.server.max.callqueue.length":          "2",
		"hbase.ipc.server.priority.max.callqueue.length": "1000",
		"hbase.ipc.max.request.size":                     fmt.Sprint(maxRequest),
		"hbase.rpc.rows.warning.threshold":               "500",
		"hbase.rpc.rows.size.threshold.reject":           "true",
		"hbase.hregion.memstore.block.multiplier":        "1",
	}})

	t.Run("when its queue is full", func(t *testing.T) {
		const clients = 10
		s := newScene(t, h)
		s.NoError(h.DelayWrites(s.table, 300*time.Millisecond))
		var all [clients]*sluice.Client
		for i := range all {
			all[i] = s.open(hbase.Config{})
			s.NoError(all[i].DoOne(s.ctx, s.record(sluice.Get, "located")).Err)
		}
		var errs [clients]error
		var running sync.WaitGroup
		for i, c := range all {
			running.Go(func() { errs[i] = c.DoOne(s.ctx, s.record(sluice.Increment, fmt.Sprint(i), sluice.Int64("n", 1))).Err })
		}
		running.Wait()
		s.NoError(errors.Join(errs[:]...), "a refusal is definite, so even an increment is sent again")
		s.Equal(clients, s.writtenBatches())
		var held time.Duration
		for _, c := range all {
			held += c.Stats().Throttled
			s.Zero(c.Stats().Evictions.Total())
		}
		s.Positive(held)
	})

	t.Run("when a region is busy", func(t *testing.T) {
		s := newScene(t, h)
		s.table = s.create("", hbaseadmin.Schema{Attributes: map[string]string{"MEMSTORE_FLUSHSIZE": "1048576", "SPLIT_ENABLED": "false"}})
		puts := s.puts(350, strings.Repeat("x", 10<<10))
		s.do(puts...)
		s.Positive(s.client.Stats().Throttled)
		s.Zero(s.client.Stats().Evictions.Total())
		s.Len(s.javaSees(), len(puts))
	})

	t.Run("when a request has too many rows", func(t *testing.T) {
		for _, splits := range [][]string{nil, strings.Split("123456789", "")} {
			s := newScene(t, h, splits...)
			puts := s.puts(2000, "x")
			s.do(puts...)
			s.Len(s.javaSees(), len(puts))
			for _, got := range s.do(getsOf(puts)...) {
				s.True(got.Found)
			}
		}
	})

	t.Run("when a request is too big", func(t *testing.T) {
		s := newScene(t, h, "3", "6")
		ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
		defer cancel()
		huge := s.client.DoOne(ctx, s.put("huge", strings.Repeat("x", 6*maxRequest)))
		s.refusedWith("RequestTooBigException", huge)
		s.ErrorIs(huge.Err, sluice.ErrTooLarge)

		puts := s.puts(120, strings.Repeat("x", 100<<10))
		s.do(puts...)
		s.Len(s.javaSees(), len(puts))
	})
}
