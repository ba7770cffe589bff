// Package prefetch asks the processor to load memory that will be needed soon.
//
// A record is touched by its sender, the encoder and its reader, often on different cores, so most of what a
// record costs is cache misses. Unlike a load, a prefetch lets other work go on while the miss is served.
package prefetch

import (
	"unsafe"

	"github.com/sluice/sluice/messages"
)

// Value prefetches *v. v may be nil.
func Value[T any](v *T) { lines(unsafe.Pointer(v), unsafe.Sizeof(*v)) }

// Records are prefetched this far ahead of a loop, and the bytes that they point to half as far.
const distance = 16

// Keys is for a loop that routes records to call before record i.
func Keys(records []*messages.Record, i int) {
	if r := ahead(records, i); r != nil {
		lines(unsafe.Pointer(unsafe.SliceData(r.Key)), 1)
	}
}

// Contents is for a loop that encodes records to call before record i.
func Contents(records []*messages.Record, i int) {
	const enough = 256 // The processor follows a longer value by itself.
	if r := ahead(records, i); r != nil {
		lines(unsafe.Pointer(unsafe.SliceData(r.Key)), 1)
		lines(unsafe.Pointer(unsafe.SliceData(r.Value)), uintptr(min(len(r.Value), enough)))
	}
}

// ahead prefetches a later record, and returns one that has had time to arrive, or nil.
func ahead(records []*messages.Record, i int) *messages.Record {
	if i == 0 {
		for _, r := range records[:min(distance, len(records))] {
			Value(r)
		}
	}
	if i+distance < len(records) {
		Value(records[i+distance])
	}
	if i+distance/2 < len(records) {
		return records[i+distance/2]
	}
	return nil
}
