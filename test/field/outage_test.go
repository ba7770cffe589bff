package field

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestLosingALeaderCostsOneRefreshAtATimeHoweverManyBucketsItHad(t *testing.T) {
	rig.Each(t, 2, map[string]int{"ten": 10, "a thousand": 1000}, func(r *rig.Rig, buckets int) {
		orders, leader := r.Table("orders", embedded.TableConfig{Buckets: buckets, Nodes: []int{1}}), r.Cluster.Node(1)
		r.Open()
		r.Warm(orders)
		r.Cluster.SetLookups(embedded.Lookups{Delay: 2 * second})
		leader.Kill()
		sent := r.Send(orders.Spread(1))
		r.Sleep(7 * second)

		leader.Evacuate()

		r.Applied(sent)
		asked := r.Events(embedded.EventLookup)
		r.LessOrEqual(len(asked), 5)
		for i := 1; i < len(asked); i++ {
			r.GreaterOrEqual(asked[i].Sent.Sub(asked[i-1].Sent), 2*second)
		}
	})
}

func TestRefusedConnectionsAreRedialledWithBackoffAndLeaveTheClientIdle(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders, node := r.Table("orders", embedded.TableConfig{Nodes: []int{1}}), r.Cluster.Node(1)
		var dials []rig.Attempt
		var messages atomic.Int64
		r.Script.Dial = func(context.Context, driver.Node) error {
			dials = append(dials, rig.Attempt{Sent: time.Now()})
			return nil
		}
		r.Open(noLinger, rig.BeforeEachMessage(func(string) { messages.Add(1) }))
		node.Kill()
		sent := r.Send(orders.Puts(0, 1000))
		r.Sleep(0)
		messages.Store(0)

		r.Sleep(30 * second)
		r.Less(int(messages.Load()), 400)
		r.NoError(node.Revive())
		r.LessOrEqual(r.Applied(sent), 36*second)

		gaps := rig.Gaps(dials)
		r.Less(len(gaps), 15)
		r.GreaterOrEqual(gaps[0], 80*ms)
		r.NotZero(gaps[5]%ms, "jitter")
		r.Sleep(10 * second)
		before := messages.Load()
		r.Sleep(minute)
		r.Equal(before, messages.Load())
	})
}

func TestWritersOutliveRepeatedRestartsOfANodeWhoseRegionsKeepMoving(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		rows, node := r.Ranged(12), r.Cluster.Node(1)
		r.Open()
		node.DelayAnswers(15 * ms)
		var sent rig.Records
		for writer := range 24 {
			sent = append(sent, r.Trickle(time.Duration(200+writer)*ms, rows.Keyed(slices.Repeat([][]byte{rig.Row(writer%12, writer)}, 50)...))...)
		}

		for round := range 10 {
			r.Sleep(610 * ms)
			node.Kill()
			r.Sleep(200 * ms)
			node.Evacuate()
			r.Sleep(200 * ms)
			r.NoError([]func() error{node.Revive, node.ReviveElsewhere}[round%2]())
			for i := round % 3; i < 12; i += 3 {
				rows.Bucket(i).Move(node)
			}
		}

		r.Less(r.Applied(sent), 15*second)
		r.Sleep(5 * second)
		r.Less(r.Applied(r.Do(rows.Spread(1))), second)
	})
}

func TestTheBacklogOfManyOfflineRegionsIsBoundedAndReleasedGradually(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		const budget = 8 * rig.MiB
		rows := r.Ranged(200)
		r.Open(sluice.WithMemoryLimit(budget))
		r.Warm(rows)
		for _, b := range rows.Buckets() {
			b.Move(nil)
		}
		sent := r.Flood(rows.Spread(6).Sized(8 * rig.KiB))
		r.LessOrEqual(r.PeakMemory(20*second), budget)
		backlog := r.Client.Stats().Tables[0].Backlog.Records
		r.ClearTimeline()

		r.NoError(r.Cluster.Heal())
		for _, node := range r.Cluster.Nodes() {
			node.DelayAnswers(20 * ms)
		}

		r.Applied(sent)
		attempts, firstRoundTrip := rows.Attempts(), 0
		for _, a := range attempts {
			if a.Sent.Sub(attempts[0].Sent) < 20*ms {
				firstRoundTrip += a.Records
			}
		}
		r.Less(firstRoundTrip, backlog/4)
	})
}

func TestManyClientsOfADroppedTableAskRarelyAndOutOfStep(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const clients = 20
		orders := r.Hashed(1)
		var senders []*rig.Sender
		for range clients {
			r.Open()
			r.Warm(orders)
			senders = append(senders, r.NewSender())
		}
		orders.Drop()

		var sent rig.Records
		for range 100 {
			for _, sender := range senders {
				sent = append(sent, sender.Send(orders.Puts(0, 1))...)
			}
			r.Sleep(100 * ms)
		}

		r.Failed(sent, sluice.NotApplied, sluice.ErrNoSuchTable)
		asked, atOnce := r.Events(embedded.EventLookup), map[time.Time]int{}
		r.Less(len(asked), clients*15)
		for _, lookup := range asked[len(asked)/2:] {
			atOnce[lookup.Sent]++
			r.LessOrEqual(atOnce[lookup.Sent], clients*3/4)
		}
	})
}
