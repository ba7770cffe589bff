package contract

import (
	"context"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

var (
	expired     = context.DeadlineExceeded
	noLinger    = sluice.WithLinger(0)
	smallMemory = sluice.WithMemoryLimit(rig.MiB)
)

// fixedDiskBackoff makes the length of a hold exact.
func fixedDiskBackoff(d time.Duration) sluice.Option { return sluice.WithDiskBackoff(d, d) }

func repeat(key []byte, count int) [][]byte { return slices.Repeat([][]byte{key}, count) }

func lookups(r *rig.Rig) int { return len(r.Events(embedded.EventLookup)) }

// hold locks a bucket's disk, and returns a record whose rejection has put the bucket on hold.
func hold(r *rig.Rig, table *rig.Table, bucket int) rig.Records {
	table.Bucket(bucket).LockDisk(true)
	rejected := r.Send(table.Puts(bucket, 1))
	r.Sleep(10 * ms)
	return rejected
}

// fill offers records of 1 KiB until one is refused, and returns those that were accepted.
func fill(r *rig.Rig, table *rig.Table, bucket int) (accepted rig.Records) {
	for {
		next := r.TrySend(table.Puts(bucket, 1).Sized(rig.KiB))
		if rig.FateOf(next[0]).Refused {
			r.Failed(next, sluice.NotApplied, sluice.ErrFull)
			return accepted
		}
		accepted = append(accepted, next...)
		r.Less(len(accepted), 1<<15, "nothing is ever refused")
	}
}
