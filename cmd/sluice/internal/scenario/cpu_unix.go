//go:build unix

package scenario

import (
	"syscall"
	"time"
)

// processCPU returns the processor time that the process has used.
func processCPU() *time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return new(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
}
