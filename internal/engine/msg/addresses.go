package msg

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Table is the address of one table's unrouted records: those whose bucket is not known yet.
type Table interface {
	Address
	Name() string
	// Waiting calls yield with the key of each unexpired record that waits for the space, until yield returns false.
	Waiting(space string, now mono.Time, yield func(key []byte) bool) Demand
	// NewDestination returns the address of a bucket that a lookup has found.
	NewDestination(info BucketInfo, at *Location) Destination
	// Forget drops the table unless it has records, and reports whether it did.
	Forget() bool
}

// A Demand is what a table's unrouted records want of a lookup that begins now.
type Demand struct {
	// Lookup numbers the call of Waiting, so that the table can tell which records came before the lookup began.
	Lookup int
	// Writing says that a write is waiting, and Schema that a record is waiting for a newer schema.
	Writing, Schema bool
}

// A Destination is the address of one physical bucket. It passes messages
// on to the bucket's two actors, which start with their first write or get.
type Destination interface {
	Address
	Table() Table
	Info() *BucketInfo
	Span() driver.Span
	// Retire refuses further records. It reports whether an actor has yet to stop, in which case Retired will follow.
	Retire() (pending bool)
	// Started reports whether the bucket has ever had a record.
	Started() bool
	// Used reports whether the bucket has records, or has sent any since the last call.
	Used() bool
}

// BucketInfo is what never changes about a physical bucket.
type BucketInfo struct {
	ID   string
	Name messages.Bucket
	Span driver.Span
	*Origin
}

// An Origin is what the buckets that one lookup found for one table have in common.
type Origin struct {
	TableName string
	Snapshot  driver.Table
	Traits    driver.Traits
	// ProducerIDs is where the buckets get their producer id.
	ProducerIDs Address
}

// A Bucket is the address of the actor for the writes, or for the gets, of a destination.
type Bucket struct {
	Address
	Destination Destination
	Info        *BucketInfo
	Gets        bool
	// Inbox tells the dispatcher how much has arrived, which the bucket does not report record by record.
	Inbox interface{ Size() driver.Size }
	// Status is published by the bucket.
	Status status.Published
}

// StatusAt returns how the bucket stands if it is at the given location. Any goroutine may call it.
func (b *Bucket) StatusAt(at *Location) status.Bucket {
	var link *status.Published
	if at.Node != nil {
		link = &at.Node.Link(b.Gets).Status
	}
	return status.Bucket{Table: b.Info.TableName, Name: b.Info.Name, Node: at.NodeName, Own: b.Status.Load(), Link: link.Load()}
}

// A Node is one server at one address. The locator makes one Node for each, so pointers can be compared.
type Node struct {
	driver.Node
	// Name is for errors and logs.
	Name         string
	Writes, Gets Link
}

// A Link is the way to one node for writes, or for gets. Gets have a link of their
// own, so that they wait neither for the holds of writes nor behind them in a socket.
type Link struct {
	Node   *Node
	Memory memory.Node
	// Status is published by the dispatcher.
	Status status.Published
}

// NewNode returns the address of a server.
func NewNode(id driver.Node) *Node {
	n := &Node{Node: id, Name: id.ID}
	if id.ID != id.Addr {
		n.Name += " (" + id.Addr + ")"
	}
	n.Writes.Node, n.Gets.Node = n, n
	return n
}

// Link returns the node's link for gets or for writes.
func (n *Node) Link(gets bool) *Link {
	if gets {
		return &n.Gets
	}
	return &n.Writes
}

// ForGets reports whether the link carries gets.
func (l *Link) ForGets() bool { return l == &l.Node.Gets }
