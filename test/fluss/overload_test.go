//go:build clusters

package fluss

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/cluster"
)

const (
	lockedFor = 5 * time.Second
	rowBytes  = 4 << 10
)

var tableKinds = map[string]bool{"log": false, "primary key": true}

func (c *realCluster) openProxied(t *testing.T, opts ...sluice.Option) *sluice.Client {
	return open(t, fluss.Config{Seeds: c.Seeds(cluster.FlussProxied)}, append(opts, sluice.WithLinger(0))...)
}

// lockDisks also forgets the writes that the proxy has seen.
func (c *realCluster) lockDisks(t *testing.T) (unlock func()) {
	require.NoError(t, c.LockDisks(t.Context(), true))
	c.Proxy.TakeWrites()
	unlock = func() { assert.NoError(t, c.LockDisks(context.Background(), false)) }
	t.Cleanup(unlock)
	return unlock
}

// takeRejected counts requests only for lockedFor, since a busy machine lifts the lock late.
func (c *realCluster) takeRejected() (requests, payload int) {
	rejected := slices.DeleteFunc(c.Proxy.TakeWrites(), func(w cluster.FlussWrite) bool { return w.Code != flusswire.DiskWriteLocked })
	for _, w := range rejected {
		if payload += w.Payload; w.Sent.Sub(rejected[0].Answered) <= lockedFor {
			requests++
		}
	}
	return requests, payload
}

func randomRecord(table string, size int) *sluice.Record {
	r := &sluice.Record{Table: table, Key: []byte(rand.Text()), Value: make([]byte, size)}
	rand.Read(r.Value)
	return r
}

// awaitHolds returns the first statistics in which the client holds that many nodes for their disks.
func awaitHolds(t *testing.T, client *sluice.Client, nodes int) (stats sluice.Stats) {
	require.Eventually(t, func() bool {
		stats = client.Stats()
		return nodes == len(slices.DeleteFunc(stats.Nodes, func(node messages.NodeStats) bool {
			return !slices.ContainsFunc(node.Holds, func(h messages.Hold) bool { return h.Reason == messages.ReasonDisk })
		}))
	}, patience, 2*time.Millisecond)
	return stats
}

func (c *realCluster) requireStored(t *testing.T, table string, records ...*sluice.Record) {
	writes := c.writes(t, table)
	require.Equal(t, len(records), len(writes))
	stored := map[string][]byte{}
	for _, w := range writes {
		stored[string(w.Key)] = w.Value
	}
	for _, r := range records {
		require.True(t, bytes.Equal(r.Value, stored[string(r.Key)]))
	}
}

func TestALockedDiskIsSentOneRowOnce(t *testing.T) {
	c := shared(t)
	for name, primaryKey := range tableKinds {
		t.Run(name, func(t *testing.T) {
			table, client := c.newTable(t, cluster.FlussKeyValue(1, primaryKey)), c.openProxied(t)
			unlock, r := c.lockDisks(t), randomRecord(table, rowBytes)
			done := send(t, client, r)
			awaitHolds(t, client, 1)
			time.Sleep(lockedFor)
			require.Empty(t, done)
			unlock()

			require.NoError(t, (<-done).Err)
			requests, payload := c.takeRejected()
			t.Logf("%d rejected requests with %d bytes of payload", requests, payload)
			require.LessOrEqual(t, requests, 3)
			require.Greater(t, payload, rowBytes)
			require.Less(t, payload, 5000)
			c.requireStored(t, table, r)
		})
	}
}

func TestALockedDiskIsSentNoneOfABacklog(t *testing.T) {
	const backlog = 16 << 20
	c := shared(t)
	for name, primaryKey := range tableKinds {
		t.Run(name, func(t *testing.T) {
			table, client := c.newTable(t, cluster.FlussKeyValue(64, primaryKey)), c.openProxied(t)
			records := make([]*sluice.Record, backlog/rowBytes)
			for i := range records {
				records[i] = randomRecord(table, rowBytes)
			}
			unlock, done := c.lockDisks(t), make(chan []sluice.Result, 1)
			go func() { done <- client.Do(t.Context(), records) }()

			// Only the client can tell when it knew: to the proxy, what is already in a socket comes later.
			known := awaitHolds(t, client, 2)
			time.Sleep(lockedFor)
			last := client.Stats()
			requests, payload := c.takeRejected()
			unlock()
			t.Logf("%d rejected requests with %d bytes of payload, %d of them after the rejection was known", requests, payload, last.SentBytes-known.SentBytes)
			require.GreaterOrEqual(t, last.Tables[0].Backlog.Bytes, int64(backlog))
			require.Less(t, last.SentBytes-known.SentBytes, int64(16<<10))
			require.Less(t, int64(payload), known.SentBytes+16<<10)

			for _, result := range <-done {
				require.NoError(t, result.Err)
			}
			c.requireStored(t, table, records...)
		})
	}
}

func TestUnderALockedDiskLookupsGoOnAndCloseKeepsItsDeadline(t *testing.T) {
	c := shared(t)
	// No hold can run out while the test lasts, so whatever returns has not waited for one.
	table, client := c.newTable(t, cluster.FlussKeyValue(1, true)), c.openProxied(t, sluice.WithDiskBackoff(time.Hour, time.Hour))
	stored := randomRecord(table, rowBytes)
	apply(t, client, stored)
	c.lockDisks(t)
	done := send(t, client, randomRecord(table, rowBytes))
	awaitHolds(t, client, 1)

	for range 20 {
		require.Equal(t, stored.Value, apply(t, client, &sluice.Record{Table: table, Op: sluice.Get, Key: stored.Key})[0].Value)
	}

	const deadline = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	start := time.Now()
	require.Error(t, client.Close(ctx))
	t.Logf("Close returned after %v", time.Since(start))
	require.Less(t, time.Since(start), deadline+3*time.Second)
	result := <-done
	require.Equal(t, sluice.NotApplied, result.Outcome)
	require.ErrorIs(t, result.Err, sluice.ErrClosed)
	require.ErrorIs(t, result.Err, fluss.Code(70))
}

// pressured returns a cluster whose KV stores are under pressure, as hard as press says where the proxy stands in.
// Real ones cannot flush, so that their pressure rises by itself until press(0).
func pressured(t *testing.T) (c *realCluster, press func(float32)) {
	if c = shared(t); !c.IsModern() {
		t.Cleanup(func() { c.Proxy.SetPressure(0) })
		return c, c.Proxy.SetPressure
	}
	const flushRate = "kv.rocksdb.shared-rate-limiter.bytes-per-sec"
	c, err := startReal(map[string]string{"kv.rocksdb.writebuffer.size": "64kb", "kv.backpressure.l0-slowdown-trigger": "0", flushRate: "20kb"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.stop()) })
	return c, func(pressure float32) {
		if pressure == 0 {
			require.NoError(t, c.Configure(t.Context(), map[string]string{flushRate: "1gb"}))
		}
	}
}

func TestKVPressureSlowsABucketAndLosesNothing(t *testing.T) {
	const longestHold = 3 * time.Second
	c, press := pressured(t)
	table, client := c.newTable(t, cluster.FlussKeyValue(1, true)), c.openProxied(t)
	c.Proxy.TakeWrites()
	var records []*sluice.Record
	var writes []cluster.FlussWrite
	var pending <-chan sluice.Result
	// writeUntil keeps one record under way, so that each write follows the answer to the last.
	writeUntil := func(seen func(cluster.FlussWrite) bool) {
		for from, giveUp := len(writes), time.Now().Add(3*patience); !slices.ContainsFunc(writes[from:], seen); {
			require.True(t, time.Now().Before(giveUp), "the pressure never showed")
			if pending == nil {
				records = append(records, randomRecord(table, 64<<10))
				pending = send(t, client, records[len(records)-1])
			}
			select {
			case result := <-pending:
				require.NoError(t, result.Err)
				pending = nil
			case <-time.After(50 * time.Millisecond):
			}
			writes = append(writes, c.Proxy.TakeWrites()...)
		}
	}

	press(0.5)
	writeUntil(func(w cluster.FlussWrite) bool { return w.Pressure > 0 })
	press(1)
	writeUntil(func(w cluster.FlussWrite) bool { return w.Code == flusswire.StorageBackpressure })
	press(0)
	writeUntil(func(w cluster.FlussWrite) bool { return w.Code == 0 })
	require.NoError(t, client.Flush(t.Context()))
	c.requireStored(t, table, records...)

	for i, w := range writes[:len(writes)-1] {
		hold := time.Duration(float32(longestHold) * w.Pressure * w.Pressure)
		if w.Code == flusswire.StorageBackpressure {
			hold = longestHold
		}
		pause := writes[i+1].Sent.Sub(w.Answered)
		t.Logf("after pressure %v and code %d, a pause of %v", w.Pressure, w.Code, pause)
		require.GreaterOrEqual(t, pause, hold-time.Millisecond)
	}
}
