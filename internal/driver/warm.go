package driver

import (
	"runtime"

	"github.com/sluice/sluice/messages"
)

// warmRun is few enough records to stay in the first-level cache.
const warmRun = 32

// WarmKeys is for a loop over records to call before record i. Now and then it
// touches the next few and their keys, which another core may have written.
// Those cache misses then overlap, where the loop would take them one by one.
func WarmKeys(records []*messages.Record, i int) {
	if i%warmRun == 0 {
		warmKeys(records[i:min(i+warmRun, len(records))])
	}
}

// Warm is WarmKeys for encoders, which also need the values.
func Warm(records []*messages.Record, i int) {
	if i%warmRun == 0 {
		next := records[i:min(i+warmRun, len(records))]
		warmKeys(next)
		warmValues(next)
	}
}

func warmValues(records []*messages.Record) {
	var sum byte
	for _, r := range records {
		if n := len(r.Value); n > 0 {
			sum += r.Value[0] + r.Value[min(n-1, 64)] + r.Value[min(n-1, 128)]
		}
	}
	runtime.KeepAlive(sum)
}

func warmKeys(records []*messages.Record) {
	var sum byte
	for _, r := range records {
		if r != nil {
			sum += byte(len(r.Key)) + byte(r.Op) + byte(r.Deadline.Nanosecond())
		}
	}
	for _, r := range records {
		if r != nil && len(r.Key) > 0 {
			sum += r.Key[0]
		}
	}
	runtime.KeepAlive(sum)
}
