//go:build unix

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	mathrand "math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/peers/profile"
)

const keyBytes, distinctValues = 16, 1 << 16

// sluiceClient does what load does in FlussWitness.java: one sender, rows made beforehand, and a callback.
// Its CPU is this whole process's, which under the lock includes the proxy.
func sluiceClient(c *sluice.Client) client {
	return client{"Sluice", func(ctx context.Context, table string, load cluster.FlussLoad) (cost cluster.FlussCost, err error) {
		records := make([]sluice.Record, load.Records) // the client borrows each until its result
		keys, values := make([]byte, keyBytes*len(records)), make([]byte, load.ValueBytes*min(load.Records, distinctValues))
		rand.Read(values)
		for i := range records {
			records[i] = sluice.Record{Table: table, Key: keys[i*keyBytes:][:keyBytes], Value: values[i%distinctValues*load.ValueBytes:][:load.ValueBytes]}
		}
		var failure atomic.Pointer[error]
		done := func(result sluice.Result) {
			if result.Err != nil {
				failure.Store(new(result.Err))
			}
		}
		runtime.GC()

		cpu, start := profile.CPUTime(), time.Now()
		for i := 0; i < load.Records && err == nil; i++ {
			r := &records[i]
			binary.BigEndian.PutUint64(r.Key, mathrand.Uint64())
			binary.BigEndian.PutUint64(r.Key[8:], mathrand.Uint64())
			err = c.Send(ctx, r, done)
		}
		err = cmp.Or(err, c.Flush(ctx))
		if failed := failure.Load(); failed != nil {
			err = *failed
		}
		return cluster.FlussCost{Elapsed: time.Since(start), CPU: profile.CPUTime() - cpu}, err
	}}
}
