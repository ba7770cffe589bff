package contract

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/rig"
)

// throttle has node 0 answer a write to bucket 0 with a throttle time.
func throttle(r *rig.Rig, table *rig.Table, d time.Duration) {
	r.Cluster.Node(0).ThrottleNext(d)
	r.Applied(r.Do(table.Puts(0, 1)))
}

func TestNothingGoesToAThrottledNodeOnAnyConnection(t *testing.T) {
	rig.Each(t, 1, map[string]func(*rig.Rig, *rig.Table) rig.Records{
		"write":  func(_ *rig.Rig, t *rig.Table) rig.Records { return t.Puts(1, 1) },
		"get":    func(_ *rig.Rig, t *rig.Table) rig.Records { return t.Gets([]byte("key")) },
		"lookup": func(r *rig.Rig, _ *rig.Table) rig.Records { return r.Ranged(1).Puts(0, 1) },
		"write on a new connection": func(r *rig.Rig, t *rig.Table) rig.Records {
			r.Cluster.Node(0).CutConnections()
			r.Sleep(0)
			return t.Puts(1, 1)
		},
	}, func(r *rig.Rig, next func(*rig.Rig, *rig.Table) rig.Records) {
		orders := r.Hashed(2)
		r.Open(sluice.WithLocationMaxAge(second))
		throttle(r, orders, 8*second)
		connections := r.Cluster.Counters().Connections
		sent := r.Send(next(r, orders))

		r.Sleep(8*second - ms)
		r.Equal(connections, r.Cluster.Counters().Connections)

		r.InRange(r.Applied(sent), 8*second, 9*second)
		r.Zero(r.Cluster.Counters().WhileThrottled)
	})
}

func TestAThrottledGetHoldsWritesButNoOtherNode(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		rows := r.Ranged(2)
		r.Open()
		r.Warm(rows)
		r.Cluster.Node(0).ThrottleNext(8 * second)
		r.Zero(r.Applied(r.Do(rows.Gets(rig.Row(0, 1)))))

		r.Zero(r.Applied(r.Do(r.Hashed(2).Puts(1, 1))))
		r.Equal(8*second, r.Applied(r.Do(rows.Puts(0, 1))))

		r.Zero(r.Cluster.Counters().WhileThrottled)
	})
}

func TestOfTwoThrottleTimesTheLongerStays(t *testing.T) {
	rig.Each(t, 1, map[string][]time.Duration{
		"longer first": {10 * second, second}, "longer last": {second, 10 * second},
	}, func(r *rig.Rig, waits []time.Duration) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open(noLinger)
		r.Warm(orders)
		node.DelayAnswers(100 * ms)
		for i, records := range []rig.Records{orders.Puts(0, 1), orders.Gets([]byte("key"))} {
			node.ThrottleNext(waits[i])
			r.Send(records)
			r.Sleep(ms)
		}
		node.DelayAnswers()
		r.Sleep(100 * ms)

		r.InRange(r.Applied(r.Do(orders.Puts(0, 1))), 9990*ms, 10*second)

		r.Zero(r.Cluster.Counters().WhileThrottled)
	})
}

func TestAThrottleTimeIsWaitedOnceByTheClientOrByAnOldServer(t *testing.T) {
	type waits struct {
		old         bool
		first, next time.Duration
	}
	rig.Each(t, 1, map[string]waits{"new server": {false, 0, 5 * second}, "old server": {true, 5 * second, 0}}, func(r *rig.Rig, want waits) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open()
		node.SetQuota(embedded.Quota{DelayAnswers: want.old})
		node.ThrottleNext(5 * second)

		r.Equal(want.first, r.Applied(r.Do(orders.Puts(0, 1))))
		r.Equal(want.next, r.Applied(r.Do(orders.Puts(0, 1))))

		r.Len(orders.Attempts(), 2, "a throttled answer is no reason to send again")
		r.Equal(5*second, r.Client.Stats().Throttled)
	})
}

func TestAVeryLowQuotaCausesNoTimeoutReconnectOrDuplicate(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table, node := r.Table("orders", kind), r.Cluster.Node(0)
		r.Open(sluice.WithRequestTimeout(second), sluice.WithDeliveryTimeout(time.Hour))
		r.Warm(table)
		node.SetQuota(embedded.Quota{BytesPerSecond: 2 * rig.KiB})
		node.DelayAnswers(5 * ms)

		r.Greater(r.Applied(r.Trickle(ms, table.Spread(50).Sized(4*rig.KiB))), 4*minute)

		r.Zero(r.Client.Stats().Timeouts)
		r.Empty(r.Events(embedded.EventConnect))
		r.Zero(table.Counters().Duplicates)
		r.Zero(node.Counters().WhileThrottled)
	})
}

func TestThrottleTimeDoesNotCountAgainstARequestThatIsStillBeingWritten(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open(noLinger, sluice.WithRequestTimeout(second))
		node.DelayAnswers(10 * ms)
		r.Applied(r.Do(orders.Puts(0, 200).Sized(32 * rig.KiB))) // opens the window beyond the socket's buffer
		node.ThrottleNext(20 * second)
		r.Send(orders.Puts(0, 1))
		r.Sleep(ms)
		before := r.Client.Stats().SentBytes
		blocked := r.Send(orders.Puts(0, 1).Sized(600 * rig.KiB))

		r.InRange(r.Applied(blocked), 19*second, 21*second)

		last := r.Events(embedded.EventWrite)
		r.Greater(last[len(last)-1].Time.Sub(last[len(last)-1].Sent), 19*second, "it was on its way all the time")
		r.Less(int(r.Client.Stats().SentBytes-before), 700*rig.KiB)
		r.Zero(r.Client.Stats().Timeouts)
	})
}

func TestARequestStillTimesOutOnceTheThrottleTimeIsOver(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(sluice.WithRequestTimeout(second))
		throttle(r, orders, 20*second)
		r.Cluster.Node(0).LoseAnswers(1)

		r.InRange(r.Applied(r.Do(orders.Puts(0, 1))), 21*second, 22*second)

		r.EqualValues(1, r.Client.Stats().Timeouts)
	})
}

func TestAThrottleShowsInErrorsAndStatsAndYieldsToDeadlinesAndClose(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		throttle(r, orders, time.Hour)

		hasty := r.DoWithin(second, orders.Puts(0, 1))
		r.Failed(hasty, sluice.NotApplied, sluice.ErrThrottled, expired)
		r.Took(hasty, second)
		r.Failed(r.DoWithin(second, r.Ranged(1).Puts(0, 1)), sluice.NotApplied, sluice.ErrThrottled, sluice.ErrLocateTimeout)

		stats := r.Client.Stats()
		r.Contains(stats.Nodes[0].Holds, messages.Hold{Reason: messages.ReasonQuota, Scope: messages.ScopeNode, Left: time.Hour - 2*second})
		r.Positive(stats.Throttled)
		r.Zero(stats.Timeouts)
		r.False(stats.Nodes[0].Silent)

		left := r.Send(orders.Puts(0, 1))
		r.Equal(second, r.Time(func() { r.Error(r.Client.Close(r.Timeout(second))) }))
		r.Failed(left, sluice.NotApplied, sluice.ErrClosed)
	})
}

func TestTheEmbeddedClusterMutesAClientThatIgnoresItsThrottleTime(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Script.Response = func(resp *driver.Response) error {
			resp.Throttle = driver.Throttle{}
			return nil
		}
		r.Open()
		throttle(r, orders, 5*second)
		r.Sleep(second)

		r.Equal(4*second, r.Applied(r.Do(orders.Puts(0, 1))))

		r.EqualValues(1, r.Cluster.Counters().WhileThrottled)
	})
}
