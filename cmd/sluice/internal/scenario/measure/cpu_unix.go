//go:build unix

package measure

import (
	"syscall"
	"time"
)

// ProcessCPU returns the processor time that the process has used.
func ProcessCPU() *time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return new(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
}
