//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	mathrand "math/rand/v2"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/test/cluster"
)

// sluiceClient does what load does in FlussWitness.java: one sender, a new row and key for each record, and a callback.
// Its CPU is this whole process's, which under the lock includes the proxy.
func sluiceClient(seeds []string, opts []sluice.Option) client {
	return client{"Sluice", func(ctx context.Context, table string, load cluster.FlussLoad) (cost cluster.FlussCost, err error) {
		c, err := sluice.Open(ctx, fluss.New(fluss.Config{Seeds: seeds}), opts...)
		if err != nil {
			return cost, err
		}
		defer c.Close(ctx)
		values := make([][]byte, min(load.Records, 1<<16))
		for i := range values {
			values[i] = make([]byte, load.ValueBytes)
			rand.Read(values[i])
		}
		var failure atomic.Pointer[error]
		done := func(result sluice.Result) {
			if result.Err != nil {
				failure.Store(new(result.Err))
			}
		}
		runtime.GC()

		cpu, start := processCPU(), time.Now()
		for i := 0; i < load.Records && err == nil; i++ {
			key := make([]byte, 16)
			binary.BigEndian.PutUint64(key, mathrand.Uint64())
			binary.BigEndian.PutUint64(key[8:], mathrand.Uint64())
			err = c.Send(ctx, &sluice.Record{Table: table, Key: key, Value: values[i%len(values)]}, done)
		}
		if err == nil {
			err = c.Close(ctx)
		}
		if failed := failure.Load(); failed != nil {
			err = *failed
		}
		return cluster.FlussCost{Elapsed: time.Since(start), CPU: processCPU() - cpu}, err
	}}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
