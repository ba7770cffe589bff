// Package conformance is the behaviour that a client shows on every driver,
// as tests that use only the public API and need no faults.
package conformance

import (
	"strconv"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers"
)

// Buckets is how many each table must have.
const Buckets = 4

// SplitKeys returns where to cut a ranged table, so that the suite's keys reach every bucket.
func SplitKeys() (keys [][]byte) {
	for n := 1; n < Buckets; n++ {
		keys = append(keys, []byte(strconv.Itoa(n)))
	}
	return keys
}

// A Target is a running cluster, and what it can do.
type Target struct {
	Driver drivers.Driver
	// Unreachable has the address of a server that was stopped. Misconfigured has no Seeds.
	Unreachable, Misconfigured drivers.Driver

	// NewTable creates an empty table that is ready for writes.
	NewTable func(*testing.T) Table

	// Gets says that rows can be read by key.
	Gets bool
	// AppendOnly says that the tables have no Delete.
	AppendOnly bool
	// Offsets says that each bucket is a log, and that results give a place in it.
	Offsets bool
	// Keyless says that a record needs no key.
	Keyless bool
	// NumberedBuckets says that a record can name its bucket.
	NumberedBuckets bool
	// OrderPerRow says that only writes to the same key keep their order, not all of a bucket's.
	OrderPerRow bool

	// TooLarge is a size of value that the server or the driver refuses: from 512 KiB to 16 MiB.
	TooLarge int
	// UnsupportedOp is an operation that the tables lack, and BadField a field that they cannot store.
	UnsupportedOp sluice.Op
	BadField      sluice.Field
}

// A Table is a table of a Target.
type Table struct {
	Name string
	// ReadBack returns every write that the table has applied, without using
	// the client. Those of one bucket, or with OrderPerRow of one key, come oldest first.
	ReadBack func(*testing.T) []Write
}

// A Write is a put or a delete as the server has it.
type Write struct {
	Key, Value []byte
	Deleted    bool
	// Bucket is needed with NumberedBuckets, and Offset with Offsets.
	Bucket int
	Offset int64
}

// Run runs the suite as subtests of t, one after another.
func Run(t *testing.T, target Target) {
	run := func(t *testing.T, name string, test func(*trial)) {
		t.Run(name, func(t *testing.T) { test(newTrial(t, target)) })
	}
	through := func(name string, entries []entry, test func(*trial, entry)) {
		t.Run(name, func(t *testing.T) {
			for _, e := range entries {
				run(t, e.name, func(t *trial) { test(t, e) })
			}
		})
	}

	through("each record gets one result and is stored once in order", allEntries, storedOnceInOrder)
	through("a bad record fails alone with its cause", independentEntries, badRecordsFailAlone)
	through("a closed client refuses every record", allEntries, refusedAfterClose)
	through("an ordered stream stops at its first failure", orderedEntries, orderedStreamStops)
	through("without room a record is shed", sheddingEntries, shedWithoutRoom)

	run(t, "concurrent senders each keep their order", concurrentSendersKeepOrder)
	run(t, "any bytes are stored as they are", bytesAreKept)
	if !target.AppendOnly {
		run(t, "a put after a delete survives", putAfterDelete)
	}
	if target.Keyless {
		run(t, "keyless records are stored", keylessRecords)
	}
	if target.NumberedBuckets {
		run(t, "a record can name its bucket", namedBuckets)
	}
	if target.Gets {
		run(t, "gets see every applied write", getsSeeAppliedWrites)
	}

	run(t, "a deadline withdraws its record and spares the neighbours", deadlineSparesNeighbours)
	run(t, "the context of Send does not withdraw an accepted record", sendOutlivesItsContext)
	run(t, "a stream ends with its context and answers all it took", streamEndsWithItsContext)
	run(t, "a cancelled Do stores nothing and affects no other caller", cancelledDo)
	run(t, "Do skips the linger and may exceed the memory limit", doExceedsMemory)
	run(t, "Flush skips the linger", flushSkipsLinger)
	run(t, "Send waits for room under its context", sendWaitsForRoom)
	run(t, "the callbacks of a bucket run in order", callbacksInOrder)
	run(t, "a callback may send, read statistics and panic", callbacksMayReenter)

	run(t, "Close drains and returns after the last callback", closeDrains)
	run(t, "Close among senders leaves true outcomes", closeAmongSenders)
	run(t, "an unread stream does not delay Close and loses nothing", closeWithUnreadStream)
	run(t, "Close leaves no goroutine", closeLeavesNothing)

	run(t, "Open names an invalid option", openNamesBadOptions)
	run(t, "Open fails on a bad config or an unreachable cluster", openFailsWithoutCluster)
	run(t, "a lazy client opens without its cluster, and Ping tells the two apart", lazyOpenAndPing)
}
