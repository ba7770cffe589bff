//go:build !unix

package scenario

import "time"

// processCPU is measured only on Unix.
func processCPU() *time.Duration { return nil }
