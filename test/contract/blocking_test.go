package contract

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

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
		r.Script.Route = func(record *sluice.Record) error {
			if record.Table == slow.Name {
				partitioner.block()
			}
			return nil
		}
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
