package admit

import (
	"errors"
	"flag"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
)

func TestMain(m *testing.M) {
	// The command list may give others.
	_ = errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.steps", "150"), flag.Set("rapid.checks", "300"))
	os.Exit(m.Run())
}

func TestAnInboxKeepsOrderAndGivesBackAllThatItLeased(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var in inbox
		ledger, epochs, size := memory.NewLedger(1<<30), memory.NewEpochs(), driver.Size{Bytes: 300, Records: 20}
		in.open(New(Config{Ledger: ledger, Epochs: epochs}), size, false)
		in.SetNode(new(memory.Node))
		var put, collected int64
		ended := map[*memory.Epoch]int64{} // with the count of records before its end
		resolve := func(t *rapid.T, list batching.List) {
			for b := list.Pop(); b != nil; b = list.Pop() {
				require.True(t, b.Bytes <= size.Bytes && len(b.Entries) <= size.Records)
				bytes := 0
				for _, e := range b.Entries {
					bytes += int(e.Size)
					require.Equal(t, collected, e.Ticket)
					require.LessOrEqual(t, b.Earliest, e.Deadline)
					collected++
					ledger.Release(in.Withdraw(int64(e.Cost)))
					e.Epoch.Leave(1)
				}
				require.Equal(t, bytes, b.Bytes)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				h := batching.Header{Lane: rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "lane")}
				for range rapid.IntRange(1, 12).Draw(t, "records") {
					n := rapid.Int32Range(1, 40).Draw(t, "size")
					e := batching.Entry{Ticket: put, Size: n, Cost: n + 50, Deadline: math.MaxInt32 - mono.Time(n/39)}
					got := in.add(&h, &e, 1)
					require.True(t, got == addedWithNews || got == added && put > collected)
					put++
				}
			},
			"collect":       func(t *rapid.T) { resolve(t, in.TakeAll()); require.Zero(t, ledger.Used()) },
			"collect first": func(t *rapid.T) { resolve(t, in.TakeFirst()) },
			"flush":         func(*rapid.T) { ended[epochs.Advance()] = put },
			"count":         func(t *rapid.T) { require.EqualValues(t, put-collected, in.Size().Records) },
			"": func(t *rapid.T) {
				for e, records := range ended {
					select {
					case <-e.Done():
						require.GreaterOrEqual(t, collected, records, "an epoch was done early")
						delete(ended, e)
					default:
						require.Less(t, collected, records, "an epoch is not done")
					}
				}
			},
		})
	})
}
