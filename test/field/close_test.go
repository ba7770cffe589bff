package field

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

// pipeline sends so many batches of one record to a bucket, a millisecond apart.
func pipeline(r *rig.Rig, table *rig.Table, bucket, batches int) (sent rig.Records) {
	for range batches {
		sent = append(sent, r.Send(table.Puts(bucket, 1))...)
		r.Sleep(ms)
	}
	return sent
}

func TestCloseAtTheMomentOfACutResolvesFiveRequestsInFlight(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		for round := range 100 {
			r.Open(noLinger)
			r.Warm(orders)
			node.LoseAnswers(5)
			sent := pipeline(r, orders, 0, 5)
			r.Len(orders.Attempts(), 5)

			r.Go(node.CutConnections)
			if round%2 == 0 {
				r.NoError(r.Client.Close(r.Ctx))
				r.Applied(sent)
			} else {
				r.Error(r.Client.Close(r.Timeout(0)))
				r.Failed(sent, sluice.Unknown, sluice.ErrClosed)
			}
			r.Sleep(0)
		}
	})
}

func TestCloseKeepsItsDeadlineWithALongQueueForADeadOrFrozenServer(t *testing.T) {
	rig.Each(t, 1, map[string]bool{"dead": false, "frozen": true}, func(r *rig.Rig, frozen bool) {
		orders, node := r.Hashed(4), r.Cluster.Node(0)
		r.Open()
		r.Warm(orders)
		if node.Freeze(frozen); !frozen {
			node.Kill()
			r.Sleep(0)
		}
		sent := r.Send(orders.Spread(2500).Sized(100))

		r.Equal(second, r.Time(func() { r.Error(r.Client.Close(r.Timeout(second))) }))

		r.Empty(r.Pending(sent))
		outcomes := r.Outcomes(sent)
		r.Failed(outcomes[sluice.NotApplied], sluice.NotApplied, sluice.ErrClosed)
		r.Greater(len(outcomes[sluice.NotApplied]), len(sent)/2)
		r.Equal(frozen, len(outcomes[sluice.Unknown]) > 0)
	})
}

func TestSendersToNewBucketsRaceTwoCallsOfClose(t *testing.T) {
	rig.Each(t, 3, map[string]time.Duration{"patient": minute, "overdue": 0}, func(r *rig.Rig, budget time.Duration) {
		var tables []*rig.Table
		for i := range 8 {
			tables = append(tables, r.Table(fmt.Sprint("table ", i), embedded.TableConfig{Buckets: 64}))
		}
		for round := range 6 {
			client, ctx := r.Open(), r.Timeout(budget)
			var sent rig.Records
			for i := range 64 {
				var own rig.Records
				for _, table := range tables {
					own = append(own, table.Puts(i, 1)...)
				}
				sent = append(sent, r.Trickle(ms, own)...)
			}
			time.Sleep(time.Duration(round) * ms) // wakes together with the senders

			var closers sync.WaitGroup
			for range 2 {
				closers.Go(func() { _ = client.Close(ctx) })
			}
			closers.Wait()

			for _, fate := range r.Await(sent) {
				if fate.Err != nil {
					r.ErrorIs(fate.Err, sluice.ErrClosed)
					r.True(fate.Refused || budget == 0, "a patient Close applies what was accepted")
				}
			}
		}
	})
}

func TestIgnoredResultsCostNothing(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		const records = 50_000
		orders := r.Table("orders", embedded.TableConfig{Buckets: 4, Discard: true})
		client := r.Open(sluice.WithMemoryLimit(rig.MiB))

		for range records {
			if err := client.Send(r.Ctx, &sluice.Record{Table: orders.Name, Value: []byte("v")}, nil); err != nil {
				r.FailNow(err.Error())
			}
		}
		r.NoError(client.Flush(r.Ctx))

		r.Zero(client.Stats().MemoryUsed)
		r.EqualValues(records, client.Stats().Applied)
		r.EqualValues(records, orders.Counters().Stored)
	})
}

func TestAStuckCallbackIsBoundedBackpressureAndFlushAndCloseKeepTheirDeadlines(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(4)
		r.Open(sluice.WithMemoryLimit(rig.MiB))
		sent, sender := orders.Spread(500).Sized(rig.KiB), r.NewSender()
		sender.Then = func(sluice.Result) { <-r.Ctx.Done() }
		r.Go(func() { sender.Send(sent) })

		r.LessOrEqual(r.PeakMemory(10*second), rig.MiB)
		r.Less(int(orders.Counters().Stored), rig.MiB/rig.KiB)
		r.Equal(second, r.Time(func() { r.ErrorIs(r.Client.Flush(r.Timeout(second)), context.DeadlineExceeded) }))
		r.InRange(r.Time(func() { r.Error(r.Client.Close(r.Timeout(second))) }), second, 1250*ms)

		r.Failed(sent[len(sent)/2:], sluice.NotApplied, sluice.ErrClosed)
	})
}
