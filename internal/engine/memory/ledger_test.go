package memory_test

import (
	"errors"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/engine/memory"
)

func TestMain(m *testing.M) {
	// The command line may give others.
	_ = errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.steps", "150"), flag.Set("rapid.checks", "300"))
	os.Exit(m.Run())
}

const limit = 1 << 20

// A tenant is an account, and what the model says that it holds and awaits.
type tenant struct {
	memory.Account
	held    int64
	waiting []claim
}

type claim struct {
	*memory.Waiter
	bytes int64
}

// collect takes the room of the waiters that were served, which must be in their order.
func (n *tenant) collect(t *rapid.T) (served bool) {
	for len(n.waiting) > 0 && len(n.waiting[0].Served) > 0 {
		require.True(t, <-n.waiting[0].Served)
		n.Deposit(n.waiting[0].Claim())
		n.held, n.waiting, served = n.held+n.waiting[0].bytes, n.waiting[1:], true
	}
	return served
}

func TestTheLedgerKeepsItsLimitAndServesEveryWaiterInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ledger, nodes, tenants := memory.NewLedger(limit), make([]memory.Node, 2), make([]*tenant, 5)
		for i := range tenants {
			tenants[i] = &tenant{}
			tenants[i].Open(ledger, i == 0)
			tenants[i].SetNode(&nodes[i%2])
		}
		some := rapid.SampledFrom(tenants)
		size := rapid.OneOf(rapid.Int64Range(1, 4096), rapid.Int64Range(1, ledger.Largest()))
		settle := func(t *rapid.T) {
			for slices.ContainsFunc(tenants, func(n *tenant) bool { return n.collect(t) }) {
			}
			var held int64
			waiters := 0
			for _, n := range tenants {
				require.Equal(t, n.held, n.Load())
				held, waiters = held+n.held, waiters+len(n.waiting)
			}
			require.Equal(t, held, ledger.Used())
			require.LessOrEqual(t, held, int64(limit))
			require.Equal(t, waiters, ledger.Waiters())
		}
		release := func(n *tenant, bytes int64) {
			n.held -= bytes
			ledger.Release(n.Withdraw(bytes))
		}
		t.Repeat(map[string]func(*rapid.T){
			"charge": func(t *rapid.T) {
				n, bytes := some.Draw(t, "tenant"), size.Draw(t, "bytes")
				if got := n.Charge(bytes, rapid.Int64Range(0, 1024).Draw(t, "extra")); got > 0 {
					n.held += got
				} else {
					n.waiting = append(n.waiting, claim{n.Wait(bytes), bytes})
				}
			},
			"release": func(t *rapid.T) {
				n := some.Draw(t, "tenant")
				release(n, rapid.Int64Range(0, n.held).Draw(t, "bytes"))
			},
			"cancel": func(t *rapid.T) {
				if n := some.Draw(t, "tenant"); len(n.waiting) > 0 {
					n.waiting[0].Cancel()
					n.waiting = n.waiting[1:]
				}
			},
			"hold": func(t *rapid.T) { some.Draw(t, "tenant").SetUnhealthy(memory.Held, rapid.Bool().Draw(t, "held")) },
			"":     settle,
		})
		for ledger.Waiters() > 0 {
			before := ledger.Waiters()
			for _, n := range tenants {
				release(n, n.held)
			}
			settle(t)
			require.Less(t, ledger.Waiters(), before, "an empty ledger served nobody")
		}
	})
}

func TestAHealthyAccountFindsRoomHoweverManyOthersAreSick(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ledger := memory.NewLedger(limit)
		var silent, answering memory.Node
		size := rapid.Int64Range(1, 32<<10)
		for range rapid.IntRange(1, 300).Draw(t, "accounts") {
			var sick memory.Account
			sick.Open(ledger, false)
			if rapid.Bool().Draw(t, "known to be held") {
				sick.SetNode(&answering)
				sick.SetUnhealthy(memory.Held, true)
			} else {
				sick.SetNode(&silent) // which nobody has noticed yet
			}
			for bytes := 512 + size.Draw(t, "bytes"); sick.Charge(bytes, 0) > 0; {
			}
		}
		var healthy memory.Account
		healthy.Open(ledger, false)
		healthy.SetNode(&answering)
		require.Positive(t, healthy.Charge(size.Draw(t, "bytes"), 0))
	})
}
