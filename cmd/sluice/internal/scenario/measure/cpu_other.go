//go:build !unix

package measure

import "time"

// ProcessCPU is measured only on Unix.
func ProcessCPU() *time.Duration { return nil }
