// Package profile measures the process that it runs in.
package profile

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// Start begins profiles of CPU, mutexes and allocations, if there is a name for them.
func Start(name string) (stop func() error, err error) {
	if name == "" {
		return func() error { return nil }, nil
	}
	var cpu, mutex, allocs bytes.Buffer
	runtime.SetMutexProfileFraction(1)
	return func() error {
		pprof.StopCPUProfile()
		return errors.Join(
			pprof.Lookup("mutex").WriteTo(&mutex, 0),
			pprof.Lookup("allocs").WriteTo(&allocs, 0),
			os.WriteFile(name+".cpu", cpu.Bytes(), 0o644),
			os.WriteFile(name+".mutex", mutex.Bytes(), 0o644),
			os.WriteFile(name+".allocs", allocs.Bytes(), 0o644),
		)
	}, pprof.StartCPUProfile(&cpu)
}
