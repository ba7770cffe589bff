//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines prefetches the cache lines of the n bytes at p, and at least one. It never faults.
//
//go:noescape
func lines(p unsafe.Pointer, n uintptr)
