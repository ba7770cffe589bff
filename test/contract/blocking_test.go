package contract

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

// A blocker stands for users' code that does not return until it is released.
type blocker struct {
	entered  atomic.Bool
	released chan struct{}
	release  func()
}

func newBlocker() *blocker {
	released := make(chan struct{})
	return &blocker{released: released, release: sync.OnceFunc(func() { close(released) })}
}

func (b *blocker) block() {
	b.entered.Store(true)
	<-b.released
}

// Write makes the blocker a log file.
func (b *blocker) Write(line []byte) (int, error) {
	b.block()
	return len(line), nil
}

// routeOf makes the blocker the partitioner of one table.
func (b *blocker) routeOf(table string) func(*sluice.Record) error {
	return func(record *sluice.Record) error {
		if record.Table == table {
			b.block()
		}
		return nil
	}
}

// blockLogger opens a client, and has it log that node 0 was held for a second. The caller must release the logger.
func blockLogger(r *rig.Rig, orders *rig.Table) *blocker {
	logger := newBlocker()
	handler := slog.NewTextHandler(logger, &slog.HandlerOptions{Level: slog.LevelDebug})
	r.Open(noLinger, fixedDiskBackoff(second), sluice.WithLogger(slog.New(handler)))
	r.Cluster.Node(0).LockDisk(true)
	r.Send(orders.Puts(0, 1))
	r.Sleep(10 * ms)
	r.Cluster.Node(0).LockDisk(false)
	return logger
}

func TestABlockedLoggerDelaysNoRecord(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders, unlocated := r.Hashed(2), r.Table("users", embedded.TableConfig{Buckets: 1, Nodes: []int{1}})
		logger := blockLogger(r, orders)
		defer logger.release()
		r.True(logger.entered.Load())

		held := r.Send(orders.Puts(0, 1))

		r.Zero(r.Applied(r.Send(slices.Concat(orders.Puts(1, 10), unlocated.Puts(0, 10)))))
		r.Less(r.Applied(held), second)
		r.Zero(r.Time(func() { r.NoError(r.Client.Flush(r.Ctx)) }))
	})
}

func TestCloseTreatsABlockedLoggerLikeABlockedCallback(t *testing.T) {
	rig.Each(t, 1, map[string]func(*rig.Rig, *blocker){
		"it waits while its context lasts": func(r *rig.Rig, logger *blocker) {
			r.Go(func() {
				<-r.Timeout(5 * second).Done()
				logger.release()
			})
			r.InRange(r.Time(func() { r.NoError(r.Client.Close(r.Ctx)) }), 5*second, 5*second)
		},
		"it gives up when its context ends": func(r *rig.Rig, _ *blocker) {
			r.InRange(r.Time(func() { r.ErrorIs(r.Client.Close(r.Timeout(5*second)), expired) }), 5*second, 5*second+10*ms)
		},
		"it waits 250 ms if its context has ended": func(r *rig.Rig, _ *blocker) {
			ended, cancel := context.WithCancel(r.Ctx)
			cancel()
			r.InRange(r.Time(func() { r.ErrorIs(r.Client.Close(ended), context.Canceled) }), 250*ms, 260*ms)
		},
	}, func(r *rig.Rig, closeClient func(*rig.Rig, *blocker)) {
		orders := r.Hashed(1)
		logger := blockLogger(r, orders)
		defer logger.release()
		r.Applied(r.Do(orders.Puts(0, 1)))

		closeClient(r, logger)
	})
}

func TestAPartitionerThatBlocksWhileItsTableIsReroutedDelaysNoOtherTable(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders, unlocated, slow := r.Hashed(2), r.Ranged(2), r.Table("slow", embedded.TableConfig{Buckets: 2})
		partitioner := newBlocker()
		defer partitioner.release()
		r.Script.Route = partitioner.routeOf(slow.Name)
		r.Open(noLinger)
		r.Warm(orders)
		waiting := r.Send(slow.Spread(5)) // The table is not known yet, so Send does not call the partitioner.
		r.Sleep(second)
		r.True(partitioner.entered.Load())

		r.Zero(r.Applied(r.Send(slices.Concat(orders.Spread(1), unlocated.Spread(1)))))
		orders.Bucket(0).Move(r.Cluster.Node(1))
		r.Less(r.Applied(r.Send(orders.Spread(1))), 200*ms)

		r.Len(r.Pending(waiting), len(waiting))
		partitioner.release()
		r.Applied(waiting)
	})
}

func TestCloseGivesUpOnABlockedPartitionerAndEndsTheOtherTablesRecords(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, slow := r.Hashed(1), r.Table("slow", embedded.TableConfig{Buckets: 1})
		partitioner := newBlocker()
		defer partitioner.release()
		r.Script.Route = partitioner.routeOf(slow.Name)
		r.Open(fixedDiskBackoff(minute))
		held, waiting := hold(r, orders, 0), r.Send(slow.Puts(0, 3))
		r.Sleep(second)
		r.True(partitioner.entered.Load())

		r.InRange(r.Time(func() { r.Error(r.Client.Close(r.Timeout(second))) }), second, second+260*ms)

		r.Failed(held, sluice.NotApplied, sluice.ErrClosed)
		partitioner.release()
		r.Failed(waiting, sluice.NotApplied, sluice.ErrClosed)
	})
}

// This test runs in real time, because fake time stands still while a goroutine waits for a mutex.
func TestACallThatWaitsForABlockedPartitionerDelaysNoOtherCallersRecords(t *testing.T) {
	ctx, partitioner := t.Context(), newBlocker()
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 1, InMemory: true})
	require.NoError(t, err)
	defer cluster.Close()
	orders, err := cluster.CreateTable("orders", embedded.TableConfig{Buckets: 1})
	require.NoError(t, err)
	_, err = cluster.CreateTable("slow", embedded.TableConfig{Buckets: 1})
	require.NoError(t, err)
	client, err := sluice.Open(ctx, rig.Script{Route: partitioner.routeOf("slow")}.Around(cluster.Driver()))
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Close(ctx)) }()
	defer partitioner.release()
	record := func(table string) *sluice.Record { return &sluice.Record{Table: table, Value: []byte("v")} }
	require.NoError(t, client.Do(ctx, []*sluice.Record{record("orders")})[0].Err)
	require.NoError(t, client.Send(ctx, record("slow"), nil))
	require.Eventually(t, partitioner.entered.Load, 20*second, ms)

	go client.Do(ctx, []*sluice.Record{record("orders"), record("slow")})

	// Other callers' records would join the batch of the call's first record, so that batch must leave.
	require.Eventually(t, func() bool { return orders.Bucket(0).Counters().Stored == 2 }, 20*second, ms)
}
