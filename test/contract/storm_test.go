package contract

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

var storms = flag.Uint64("storms", 3, "how many seeds each test with random faults tries")

// inEachStorm runs a test for every seed and kind of table.
func inEachStorm(t *testing.T, test func(*rig.Rig, *rig.Table, *rand.Rand)) {
	for seed := range *storms {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rig.Each(t, 3, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
				kind.BatchBytes = 16 * rig.KiB
				table := r.Table("orders", kind)
				r.Open(smallMemory, sluice.WithRequestTimeout(second), sluice.WithDiskBackoff(100*ms, second))
				test(r, table, rand.New(rand.NewPCG(seed, 0)))
			})
		})
	}
}

// storm switches a random fault on every 100 ms, and heals the cluster now and then.
func storm(r *rig.Rig, table *rig.Table, random *rand.Rand, length time.Duration) {
	nodes := r.Cluster.Nodes()
	for range length / (100 * ms) {
		buckets, key := table.Buckets(), rig.Row(random.IntN(4), random.IntN(300))
		node, bucket := nodes[random.IntN(len(nodes))], buckets[random.IntN(len(buckets))]
		heal := func() { r.NoError(r.Cluster.Heal()) }
		faults := []func(){
			heal, heal, heal, heal, node.Kill, node.CutConnections,
			func() { node.Freeze(true) },
			func() { node.LockDisk(true) },
			func() { node.FillQueue(true) },
			func() { node.LoseAnswers(1) },
			func() { node.ThrottleNext(300 * ms) },
			func() { node.DelayAnswers(40*ms, ms, 15*ms) },
			func() { bucket.Move(node) },
			func() { bucket.MoveWithHint(node) },
			func() { bucket.Move(nil) },
			func() { bucket.SetBusy(true) },
			func() { bucket.SetPressure(0.3) },
			func() { table.LimitBatches(5 * rig.KiB) },
			func() { _ = table.Split(key) }, // a hashed table refuses both
			func() { _ = table.Merge(key) },
		}
		faults[random.IntN(len(faults))]()
		r.Sleep(100 * ms)
	}
}

// staggered gives each record a deadline up to slack after its turn, which comes a pause after the last.
func staggered(records rig.Records, pause, slack time.Duration, random *rand.Rand) rig.Records {
	for i := range records {
		records[i : i+1].Within(time.Duration(i)*pause + time.Duration(random.Int64N(int64(slack))))
	}
	return records
}

func TestEveryRecordGetsOneTrueResultThroughAStormOfFaults(t *testing.T) {
	inEachStorm(t, func(r *rig.Rig, table *rig.Table, random *rand.Rand) {
		hasty := r.Trickle(50*ms, staggered(table.Spread(50), 50*ms, 1500*ms, random))
		patient := slices.Concat(
			r.Trickle(50*ms, table.Spread(50)),
			r.Trickle(100*ms, table.Keyed(repeat(rig.Row(1, 0), 100)...)),
			r.Trickle(500*ms, table.Gets(repeat(rig.Row(1, 0), 20)...)))

		storm(r, table, random, 10*second)
		r.NoError(r.Cluster.Heal())

		r.Await(hasty)
		r.Applied(patient)
		r.NoError(r.Client.Flush(r.Ctx))
		r.Zero(r.Client.Stats().MemoryUsed)
	})
}

func TestEveryKindOfCallGetsItsResultsWhenCloseCutsAStormShort(t *testing.T) {
	inEachStorm(t, func(r *rig.Rig, table *rig.Table, random *rand.Rand) {
		load := func(rounds int) rig.Records { return table.Spread(rounds).Sized(4 * rig.KiB) }
		cancelled, cancel := context.WithCancel(r.Ctx)
		defer cancel()
		time.AfterFunc(1500*ms, cancel)
		called, caller, read, unread := load(40), r.NewSender(), load(25), load(25)
		sent := slices.Concat(r.Trickle(10*ms, load(50)), called, read)
		r.Go(func() {
			for call := range slices.Chunk(called, 20) {
				caller.Do(cancelled, call)
				time.Sleep(200 * ms)
			}
		})
		reader := r.StreamBatches(r.Ctx, read, sluice.Shed())
		r.Go(func() { reader.Read() })
		r.Stream(cancelled, unread)
		storm(r, table, random, 2*second)

		r.LessOrEqual(r.Time(func() { _ = r.Client.Close(r.Timeout(200 * ms)) }), 200*ms)

		r.Await(sent)
	})
}

func TestInAStormAnOrderedStreamStoresOnlyAPrefixOfEachKeysRecords(t *testing.T) {
	inEachStorm(t, func(r *rig.Rig, table *rig.Table, random *rand.Rand) {
		keys := [][]byte{rig.Row(0, 1), rig.Row(1, 1), rig.Row(2, 1)}
		input := staggered(table.Keyed(slices.Repeat(keys, 50)...).Sized(4*rig.KiB), 10*ms, 20*second, random)
		values := map[string][]string{}
		for _, record := range input {
			values[string(record.Key)] = append(values[string(record.Key)], string(record.Value[:8]))
		}
		for _, node := range r.Cluster.Nodes() {
			node.DelayAnswers(150 * ms)
		}
		stream, order := r.Stream(r.Ctx, input, sluice.InOrder()), make(chan rig.Records, 1)
		r.Go(func() { order <- stream.Read() })

		storm(r, table, random, 3*second)
		r.NoError(r.Cluster.Heal())

		r.True(slices.Equal(input, <-order))
		r.Sleep(minute)
		stored := map[string][]string{}
		for entry := range table.Entries() {
			stored[string(entry.Key)] = slices.Compact(append(stored[string(entry.Key)], string(entry.Value[:8])))
		}
		for key, got := range stored {
			r.Equal(values[key][:len(got)], got)
		}
	})
}
