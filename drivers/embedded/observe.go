package embedded

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/messages"
)

// Counters are totals, counted at the server. A cluster and a node count
// requests. A table and a bucket count their own batches, and no connections or probes.
type Counters struct {
	_ struct{}
	// Connections counts those accepted. LookupConnections is how many of them
	// turned out to be for lookups, so the difference carried records.
	Connections, LookupConnections int64

	// Writes, Gets, Probes and Lookups count what arrived, whatever the answer.
	Writes, Gets, Probes, Lookups int64
	// Rejected counts the writes and gets of which anything was refused.
	Rejected int64
	// WhileThrottled counts the requests of any kind that were sent after their node
	// had announced a throttle time, and before its end. Over TCP, clients get 100 ms to notice.
	WhileThrottled int64

	// PayloadBytes is the encoded size of the records in writes, whatever the answer.
	PayloadBytes int64
	// Stored counts the records applied. Duplicates counts those that were
	// acknowledged without effect, for their sequence number. Both include aborted records.
	Stored, Duplicates int64
	// Hidden counts the writes to a ranged table that were acknowledged, but that
	// a delete of the same millisecond hid, wholly or in part.
	Hidden int64
}

func (c *Counters) add(d Counters) {
	c.Connections += d.Connections
	c.LookupConnections += d.LookupConnections
	c.Writes += d.Writes
	c.Gets += d.Gets
	c.Probes += d.Probes
	c.Lookups += d.Lookups
	c.Rejected += d.Rejected
	c.WhileThrottled += d.WhileThrottled
	c.PayloadBytes += d.PayloadBytes
	c.Stored += d.Stored
	c.Duplicates += d.Duplicates
	c.Hidden += d.Hidden
}

// Counters returns the sum over all nodes.
func (c *Cluster) Counters() (sum Counters) {
	c.locked(func() {
		for _, n := range c.nodes {
			sum.add(n.counters)
		}
	})
	return sum
}

// Counters returns what the node was sent.
func (n *Node) Counters() Counters { return n.cluster.read(&n.counters) }

// Counters returns what the table was sent, on any node.
func (t *Table) Counters() Counters { return t.cluster.read(&t.counters) }

// Counters returns what the bucket was sent, on any node.
func (b *Bucket) Counters() Counters { return b.table.cluster.read(&b.counters) }

func (c *Cluster) read(counters *Counters) Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *counters
}

// An EventKind says what an Event is about.
type EventKind uint8

// The kinds of event: two for connections, and one for each kind of request.
const (
	EventConnect EventKind = iota
	EventDisconnect
	EventLookup
	EventWrite
	EventGet
	EventProbe
	// These four are the requests to the transaction coordinator.
	EventInit
	EventBegin
	EventCommit
	EventAbort
)

func (k EventKind) String() string {
	if k > EventAbort {
		return fmt.Sprintf("invalid(%d)", k)
	}
	return [...]string{"connect", "disconnect", "lookup", "write", "get", "probe", "init", "begin", "commit", "abort"}[k]
}

// An Event is a connection or a request, as a node saw it. The observer may keep it.
type Event struct {
	_    struct{}
	Kind EventKind
	// Node is the ID of the node.
	Node string
	// Time is when the node took it up. A request was Sent earlier if the node was muted, frozen or slow.
	Time, Sent time.Time
	// Parts are the batches of a write or a get, the queries of a lookup, or the one answer to any other request.
	Parts []Part
	// Throttle is the throttle time in the answer.
	Throttle time.Duration
	// WhileThrottled says that the request counts in Counters.WhileThrottled.
	WhileThrottled bool
	// Lost says that the answer was withheld.
	Lost bool
}

// A Part is one batch or one query of a request, and its answer.
type Part struct {
	_ struct{}
	// Table and Bucket are zero for a bucket that no longer exists.
	Table  string
	Bucket messages.Bucket
	// Records and Bytes are the size of the batch.
	Records, Bytes int
	// Epoch and Sequence number a write to a hashed table.
	Epoch    int16
	Sequence int32
	// Rejected says that the whole part was refused.
	Rejected bool
	// Answer is "ok", "duplicate", or the reason for the refusal, in words that may change.
	Answer string
	// Signal is what the answer asked of the client's pace.
	Signal messages.Signal
}

// String returns one line for a timeline.
func (e Event) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "%s node %s %v", e.Time.Format("15:04:05.000"), e.Node, e.Kind)
	for _, p := range e.Parts {
		switch e.Kind {
		case EventLookup:
			fmt.Fprintf(&s, " [%q: %s]", p.Table, p.Answer)
		case EventProbe, EventInit, EventBegin, EventCommit, EventAbort:
			fmt.Fprintf(&s, " [%s]", p.Answer)
		default:
			fmt.Fprintf(&s, " [%q/%v #%d.%d, %d records, %d B: %s]", p.Table, p.Bucket, p.Epoch, p.Sequence, p.Records, p.Bytes, p.Answer)
		}
	}
	if e.Throttle > 0 {
		fmt.Fprintf(&s, ", throttle %v", e.Throttle)
	}
	if e.WhileThrottled {
		s.WriteString(", sent while throttled")
	}
	if e.Lost {
		s.WriteString(", answer lost")
	}
	return s.String()
}

func (c *Cluster) observe(e Event) {
	if c.config.Observe != nil {
		c.observing.Lock()
		defer c.observing.Unlock()
		c.config.Observe(e)
	}
}
