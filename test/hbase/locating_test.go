//go:build clusters

package hbase

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
)

func TestAClusterIsFoundThroughZooKeeperOrAnyServer(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		for name, config := range map[string]hbase.Config{
			"zookeeper":     {ZooKeeper: h.ZooKeeper()},
			"region server": {Seeds: []string{s.regions()[0].Server}},
			"second seed":   {Seeds: append(h.ZooKeeper(), h.Seeds()...)},
			"spaced seed":   {Seeds: []string{" " + h.Seeds()[0]}},
			"spaced quorum": {ZooKeeper: []string{" " + h.ZooKeeper()[0]}},
		} {
			s.client = s.open(config)
			s.do(s.put(name, "x"))
		}
		s.Len(s.javaSees(), 5)

		ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
		defer cancel()
		_, err := sluice.Open(ctx, hbase.New(hbase.Config{ZooKeeper: h.ZooKeeper(), ZooKeeperParent: "/elsewhere"}))
		s.ErrorContains(err, "/elsewhere/meta-region-server")
	})
}

func TestTablesAreNamedWithinNamespaces(t *testing.T) {
	s := newScene(t, newer.get(t))
	bare := s.table
	s.table = "default:" + bare
	s.do(s.put("row", "in default"))

	s.NoError(s.hbase.CreateNamespace(s.ctx, bare))
	s.table = s.create(bare+":", hbaseadmin.Schema{})
	s.do(s.put("row", "in its own"))
	s.Equal(map[string]string{"row/d:v": "in its own"}, s.javaSees())

	for _, s.table = range []string{"absent:" + bare, bare[:len(bare)-1], bare + ",", ""} {
		s.Equal(sluice.NotApplied, s.client.DoOne(s.ctx, s.put("row", "astray")).Outcome, s.table)
	}
	s.table = bare
	s.Equal(map[string]string{"row/d:v": "in default"}, s.javaSees())
}

func TestADisabledTableFailsWithTheCauseAndIsFollowedWhenTruncated(t *testing.T) {
	s := newScene(t, newer.get(t), "5")
	s.do(s.puts(10, "before")...)
	s.NoError(s.hbase.Disable(s.ctx, s.table))
	for _, client := range []*sluice.Client{s.client, s.open(hbase.Config{})} {
		result := client.DoOne(s.ctx, s.put("1", "while disabled"))
		s.Equal(sluice.NotApplied, result.Outcome)
		s.ErrorContains(result.Err, "the table is disabled")
	}

	s.NoError(s.hbase.Truncate(s.ctx, s.table))
	s.Eventually(func() bool { return s.client.DoOne(s.ctx, s.put("1", "after")).Err == nil }, patience, 200*time.Millisecond)
	s.do(s.put("7", "after"))
	s.Equal(map[string]string{"1/d:v": "after", "7/d:v": "after"}, s.javaSees())
}

// otherServer returns one of the table's servers besides the given one.
func (s *scene) otherServer(than string) string {
	regions := s.regions()
	return regions[slices.IndexFunc(regions, func(r cluster.HBaseRegion) bool { return r.Server != than })].Server
}

func TestAHintIsFollowedWithoutALookupButNotInALoop(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h, "m", "t")
		s.do(s.put("a", "1"), s.put("k", "1"))
		region := s.regions()[0]
		lookups := s.client.Stats().Lookups.Total()
		s.NoError(h.Move(s.ctx, region.Name, s.otherServer(region.Server)))
		s.do(s.put("a", "2"))
		s.Equal(lookups, s.client.Stats().Lookups.Total())

		// Now each of the two servers names the other, for a region that is gone.
		s.NoError(h.Move(s.ctx, region.Name, region.Server))
		s.NoError(h.Split(s.ctx, region.Name, "f"))
		requests := s.client.Stats().Requests
		s.do(s.put("a", "3"))
		s.Less(s.client.Stats().Requests-requests, int64(8))
		s.Equal(map[string]string{"a/d:v": "3", "k/d:v": "1"}, s.javaSees())
	})
}

func TestLookupsFollowMetaToAnotherServer(t *testing.T) {
	s := newScene(t, newer.get(t), "m", "t")
	s.do(s.put("a", "x"))
	meta, err := s.hbase.Regions(s.ctx, "hbase:meta")
	s.NoError(err)
	s.NoError(s.hbase.Move(s.ctx, meta[0].Name, s.otherServer(meta[0].Server)))
	s.do(s.put("z", "x"))
	s.Len(s.javaSees(), 2)
}

// A call is one multi-get of the slow-meta test.
type call struct {
	began, took time.Duration
	err         error
}

func TestASlowMetaTableStartsNoFeedbackLoop(t *testing.T) {
	const (
		regions, callers, keysPerCall = 200, 8, 1000
		scanTime, budget, pause       = 1500 * time.Millisecond, time.Second, 500 * time.Millisecond
		grace, settled, runFor        = 150 * time.Millisecond, 10 * time.Second, 14 * time.Second
	)
	s := newScene(t, newer.get(t))
	var splits []string
	for i := 1; i < regions; i++ {
		splits = append(splits, fmt.Sprintf("%03d", i))
	}
	cold := s.create("", hbaseadmin.Schema{SplitKeys: keys(splits...)})
	multiGet := func(client *sluice.Client, table string, count int, began time.Time) call {
		gets := make([]*sluice.Record, count)
		for i := range gets {
			gets[i] = &sluice.Record{Table: table, Op: sluice.Get, Key: fmt.Appendf(nil, "%03d-%d", rand.N(regions), i)}
		}
		ctx, cancel := context.WithTimeout(s.ctx, budget)
		defer cancel()
		start := time.Now()
		results := client.Do(ctx, gets)
		c := call{began: start.Sub(began), took: time.Since(start)}
		for _, result := range results {
			if c.err == nil || errors.Is(result.Err, sluice.ErrLocateTimeout) {
				c.err = result.Err
			}
		}
		return c
	}
	// Another client warms the servers up, whose first gets are slow.
	warmer := s.open(hbase.Config{})
	for range 30 {
		multiGet(warmer, cold, keysPerCall, time.Now())
	}
	s.do(s.record(sluice.Get, "located"))

	scansBefore, err := s.hbase.MetaScans()
	s.NoError(err)
	s.NoError(s.hbase.DelayMeta(scanTime))
	defer func() { s.NoError(s.hbase.DelayMeta(0)) }()
	var calls [callers + 1][]call
	var running sync.WaitGroup
	began := time.Now()
	for i := range calls {
		table, count := cold, keysPerCall
		if i == callers {
			table, count = s.table, 10
		}
		running.Go(func() {
			for ; time.Since(began) < runFor; time.Sleep(pause) {
				calls[i] = append(calls[i], multiGet(s.client, table, count, began))
			}
		})
	}
	running.Wait()
	scans, err := s.hbase.MetaScans()
	s.NoError(err)

	var longest, lastFailure time.Duration
	for _, ofCaller := range calls[:callers] {
		_, timedOut := errors.AsType[*sluice.LocateTimeoutError](ofCaller[0].err)
		s.True(timedOut, "a first call ended with %v", ofCaller[0].err)
		for _, c := range ofCaller {
			if longest = max(longest, c.took); c.err != nil {
				lastFailure = max(lastFailure, c.began+c.took)
			}
		}
	}
	t.Logf("the longest call took %v, the last failure came at %v, and the server saw %d scans", longest, lastFailure, scans-scansBefore)
	s.LessOrEqual(longest, budget+grace)
	s.Less(lastFailure, settled)
	s.Less(scans-scansBefore, 20)
	s.Zero(s.client.Stats().Evictions.Total())
	for _, c := range calls[callers] {
		s.NoError(c.err, "the table that was located already")
	}
}
