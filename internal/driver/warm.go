package driver

import (
	"runtime"

	"github.com/sluice/sluice/messages"
)

// A loop that uses one record after another meets their cache misses one by one.
// The functions here only touch what will be needed, so that the misses overlap.

// warmRun is few enough records to stay in the first-level cache.
const warmRun = 32

// WarmRecord touches what admission reads.
func WarmRecord(r *messages.Record) {
	if r != nil {
		runtime.KeepAlive(len(r.Key) + int(r.Op) + r.Deadline.Nanosecond())
	}
}

// WarmKeys is for a loop that routes records to call before record i.
func WarmKeys(records []*messages.Record, i int) {
	if i%warmRun == 0 {
		warmKeys(records[i:min(i+warmRun, len(records))])
	}
}

// Warm is for a loop that encodes records to call before record i.
func Warm(records []*messages.Record, i int) {
	if i%warmRun == 0 {
		warmValues(records[i:min(i+warmRun, len(records))])
	}
}

func warmKeys(records []*messages.Record) {
	for _, r := range records {
		WarmRecord(r)
	}
	var sum byte
	for _, r := range records {
		if r != nil && len(r.Key) > 0 {
			sum += r.Key[0]
		}
	}
	runtime.KeepAlive(sum)
}

func warmValues(records []*messages.Record) {
	var sum byte
	for _, r := range records {
		sum += byte(len(r.Key)) + byte(r.Op)
	}
	for _, r := range records {
		if len(r.Key) > 0 {
			sum += r.Key[0]
		}
		if n := len(r.Value); n > 0 {
			sum += r.Value[0] + r.Value[min(n-1, 64)] + r.Value[min(n-1, 128)]
		}
	}
	runtime.KeepAlive(sum)
}
