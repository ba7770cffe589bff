package contract

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/rig"
)

// clientsInAnOutage open a client whose only node is dead.
var clientsInAnOutage = map[string]func(*rig.Rig, *rig.Table){
	"killed": func(r *rig.Rig, t *rig.Table) {
		r.Open(noLinger, smallMemory, sluice.WithDeliveryTimeout(time.Hour))
		r.Warm(t)
		r.Cluster.Node(0).Kill()
	},
	"never reached": func(r *rig.Rig, _ *rig.Table) {
		r.Cluster.Node(0).Kill()
		r.Open(noLinger, smallMemory, sluice.WithDeliveryTimeout(time.Hour), sluice.WithLazyConnect())
	},
	"killed, transactional": func(r *rig.Rig, t *rig.Table) {
		r.OpenTransactional("id", 0, noLinger, smallMemory, sluice.WithDeliveryTimeout(10*time.Minute))
		r.Warm(t)
		r.Cluster.Node(0).Kill()
	},
	"never reached, transactional": func(r *rig.Rig, _ *rig.Table) {
		r.Cluster.Node(0).Kill()
		r.OpenTransactional("id", 0, noLinger, smallMemory, sluice.WithDeliveryTimeout(10*time.Minute), sluice.WithLazyConnect())
	},
}

func TestADeadNodeStaysListedUntilItAnswers(t *testing.T) {
	rig.Each(t, 1, clientsInAnOutage, func(r *rig.Rig, open func(*rig.Rig, *rig.Table)) {
		orders := r.Hashed(1)
		open(r, orders)
		r.Sleep(second)
		waiting := r.Send(orders.Puts(0, 3))
		r.Sleep(5 * time.Minute)

		stats := r.Client.Stats()
		r.Len(stats.Nodes, 1)
		node := stats.Nodes[0]
		r.Equal(r.Cluster.Node(0).Addr(), node.Addr)
		r.True(node.Unreachable)
		r.InRange(node.Outage, 5*time.Minute-second, 5*time.Minute+second)
		r.Contains(node.LastError, "refused")
		if calls := stats.Transactions; calls == (sluice.Transactions{}) {
			r.Equal(3, stats.Tables[0].Unlocated)
		} else {
			r.Equal(5*time.Minute, calls.Oldest)
			r.Contains(calls.LastError, "refused")
		}

		r.NoError(r.Cluster.Node(0).Revive())
		r.Applied(waiting)
		r.Sleep(second)
		stats = r.Client.Stats()
		r.Len(stats.Nodes, 1)
		r.False(stats.Nodes[0].Unreachable)
		r.Zero(stats.Transactions.Oldest)
		r.Empty(stats.Transactions.LastError)
		r.Equal(stats.Applied, stats.DeliveryLatency.Count(), "each record counts once")
		r.Greater(stats.DeliveryLatency.Sum, 3*300.0)
	})
}

func TestErrorsInAnOutageLeadWithItsCauseAndAdviseEverLongerPauses(t *testing.T) {
	rig.Each(t, 1, clientsInAnOutage, func(r *rig.Rig, open func(*rig.Rig, *rig.Table)) {
		orders := r.Hashed(1)
		open(r, orders)
		began := time.Now()
		r.Sleep(10 * ms)
		check := func(err *sluice.Error) {
			_, reason, _ := strings.Cut(err.Error(), "outcome not applied: ")
			root, _, _ := strings.Cut(reason, " (gave up: ")
			r.Contains(root, "refused", reason)
			r.NotContains(root, "timed out", reason)
			r.NotErrorIs(err, sluice.ErrThrottled)
			r.True(sluice.Retriable(err))
			wait, _ := sluice.RetryAfter(err)
			want := min(time.Since(began)/2, 30*second)
			r.InRange(wait, want-100*ms, want)
		}
		for _, budget := range []time.Duration{2 * second, 20 * second, 2 * time.Minute} {
			check(r.Failure(r.DoWithin(budget, orders.Puts(0, 1)), sluice.NotApplied, expired, syscall.ECONNREFUSED))
		}
		burst := r.TrySend(orders.Puts(0, 2000).Sized(rig.KiB).Within(second))
		check(r.Failure(burst[1999:], sluice.NotApplied, sluice.ErrFull, syscall.ECONNREFUSED))
		r.Await(burst)
	})
}

func TestAClientThatIsOnlyFullAdvisesAShortPauseEvenIfAnotherNodeIsDead(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(noLinger, smallMemory)
		r.Warm(orders)
		r.Cluster.Node(1).Kill()
		r.Sleep(second)
		r.Await(r.DoWithin(20*second, orders.Puts(1, 1)))
		r.Cluster.Node(0).DelayAnswers(500 * ms)

		burst := r.TrySend(orders.Puts(0, 2000).Sized(rig.KiB))

		wait, _ := sluice.RetryAfter(r.Failure(burst[1999:], sluice.NotApplied, sluice.ErrFull))
		r.Equal(100*ms, wait)
		r.Await(burst)
	})
}

func TestANodeThatTheClusterDoesWithoutLeavesTheList(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(noLinger)
		r.Warm(orders)
		r.Cluster.Node(1).Kill()
		r.Sleep(second)
		waiting := r.Send(orders.Puts(1, 1))
		r.Sleep(second)
		r.Cluster.Node(1).Evacuate()
		r.Applied(waiting)
		r.True(r.Client.Stats().Nodes[1].Unreachable)

		r.Sleep(2 * time.Minute)
		r.Len(r.Client.Stats().Nodes, 1)
	})
}
