// Package msg lists every message that passes between the parts of the engine,
// grouped by sender and receiver, and the addresses that they are sent to.
//
// No message holds the only reference to a record. A message can be lost when
// its receiver panics, and the record must still get its result.
package msg

import (
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// From a sender, or a reader of results, to a bucket. Abort also goes to the coordinator.
type (
	// RecordsAdded says that the inbox has stopped being empty, has filled a batch, or has gained an urgent record or an earlier deadline.
	RecordsAdded struct{}
	// Cancel says that a caller has withdrawn records. It also goes to a table, for its unrouted records.
	Cancel struct{}
	// ResumeGets says that there is room for answers again. While the
	// client is Closing, it also ends the gets of streams that nobody reads.
	ResumeGets struct{ Closing bool }
	// Abort says that Close has run out of time, so all records must end now.
	Abort struct{}
)

// From a sender to the dispatcher, or to the coordinator if the client has one.
type (
	// Flush ends the linger of the records in this epoch and earlier ones.
	Flush struct{ Epoch int64 }
	// MemoryLow ends the linger of the records accepted so far, because somebody is waiting for their memory.
	MemoryLow struct{}
)

// From a bucket to the dispatcher.
type (
	// Wakeup says when the bucket needs attention. It is sent only if the dispatcher would otherwise act too late.
	Wakeup struct {
		Bucket *Bucket
		// Alarm is when the bucket must be sent AlarmDue, for a deadline or the end of a hold.
		Alarm mono.Time
		// Link is where the next batch goes, or nil if there is none. The other fields describe that batch.
		Link *Link
		// Eligible is when the bucket's holds let the batch go, and Due is when its linger is over too.
		Eligible, Due mono.Time
		// Epoch is that of the oldest record.
		Epoch int64
		// Queued is the size of what has left the inbox, and Limit is that of a full batch.
		Queued, Limit driver.Size
		// Retry says that the batch is exactly what is queued, and takes nothing from the inbox.
		Retry bool
		// ProbeGroup is the reason for which the bucket takes turns with others to probe its node.
		ProbeGroup messages.Reason
	}
	// Offer answers a Drain.
	Offer struct {
		Attempt *Attempt
		// Next replaces the bucket's last Wakeup.
		Next Wakeup
		// Records is nil if the bucket has nothing to send after all. The other fields describe them.
		Records Records
		// Batch says where the records go. The connection fills in the rest, and encodes it in place.
		Batch   driver.Batch
		Size    driver.Size
		Retries int
		// Repeat is set if the batch is numbered and may have been stored.
		Repeat *driver.Repeat
	}
	// Stopped says that the bucket has no records and will take no more. It also goes to the bucket's destination.
	Stopped struct{ Bucket *Bucket }
)

// From the dispatcher to a bucket.
type (
	// Drain asks for a batch for the link. The bucket answers each Drain with an Offer.
	Drain struct {
		Attempt   *Attempt
		Link      *Link
		Allowance driver.Size
	}
	// AlarmDue says that the Alarm of the last Wakeup has come. The bucket answers with a new Wakeup.
	AlarmDue struct{}
	// Returned gives back an offered batch that will not be written. A connection sends it too.
	Returned struct{ Attempt *Attempt }
	// TableHeld says whether the bucket's node is holding back its whole table.
	TableHeld struct{ Held bool }
	// ResyncWakeup says that the dispatcher has lost its state in a panic, with all batches that were on offer.
	ResyncWakeup struct{}
)

// From the dispatcher to a connection, to the memory ledger and to itself.
type (
	// Dial starts a connection.
	Dial struct{}
	// Request is batches of one lane to write, or a probe without records.
	Request struct {
		Attempts []*Attempt
		// Probe, in a request without attempts, is a table whose writes were rejected.
		Probe driver.Table
	}
	// Disconnect closes a connection, which then tells the buckets what became of their batches.
	Disconnect struct{ Cause error }
	// LinkHealth tells the ledger whether the link's node is held or silent.
	LinkHealth struct {
		Link *Link
		Sick bool
	}
	// ServeLinks has the dispatcher send what it can. The message goes to the back
	// of the mailbox, so that the buckets whose Wakeup is ahead of it share a request.
	ServeLinks struct{}
)

// From a connection to a bucket.
type (
	// Verdict says what became of a batch that was written. The dispatcher reads it too, after Answered.
	Verdict struct {
		Attempt *Attempt
		driver.Verdict
		// Unanswered says that the connection ended first, and HungUp that the client was not the one to end it.
		Unanswered, HungUp bool
	}
	// Encoded says that the encoder has finished with records that the bucket wanted to hand back to their owners.
	Encoded struct{ Attempt *Attempt }
)

// From a connection to the dispatcher.
type (
	// Connected says that a dial has succeeded.
	Connected struct {
		Link *Link
		Conn Address
	}
	// Disconnected says that a dial has failed, or that a connection has ended.
	Disconnected struct {
		Link   *Link
		Conn   Address
		Cause  error
		HungUp bool
	}
	// Answered says that the connection is done with a request, whether or not it wrote it.
	Answered struct {
		Link    *Link
		Request *Request
		// Written says that the node did answer, and ProbeVerdict is its answer to a probe.
		Written      bool
		ProbeVerdict *driver.Verdict
		// Throttled and TooLarge are as in driver.Response.
		Throttled, TooLarge bool
	}
	// Throttled says that a node has asked to be sent nothing for a while. A lookup sends it too.
	Throttled struct {
		NodeID string
		Wait   time.Duration
		Until  mono.Time
	}
)

// Between a bucket and its source of producer ids.
type (
	// NeedProducerID asks for an id other than the Spent one.
	NeedProducerID struct {
		Bucket *Bucket
		Table  driver.Table
		Spent  driver.Identity
	}
	// ProducerID answers NeedProducerID.
	ProducerID struct {
		ID  driver.Identity
		Err error
	}
	// ProducerIDUsed says that a bucket which numbered batches under the id has
	// stopped. Its successor must get another id, or it would repeat those numbers.
	// In a transactional client it goes to the coordinator.
	ProducerIDUsed struct{ ID driver.Identity }
)

// From a call to the coordinator.
type (
	// CallAccepted adds a call to the queue. Routes is nil if its buckets are not all known.
	CallAccepted struct {
		Call   Call
		Routes []CallRoute
	}
	// CallRouted answers Call.Route, with the call's buckets or with why it has none.
	CallRouted struct {
		Call   Call
		Routes []CallRoute
		Err    error
	}
	// CallWritten answers Call.Write, once each record has been stored or has failed.
	CallWritten struct {
		Call        Call
		Transaction *driver.Identity
		Failures    []CallFailure
	}
	// CallCancelled says that the call's caller has withdrawn records, which may be this call's.
	CallCancelled struct{ Call Call }
)

// Between the coordinator and the goroutine that asks the server for it, and from the coordinator to itself.
type (
	// InitProducer asks for one call of the driver's Transactor.Init.
	InitProducer struct{ Current driver.Identity }
	// BeginTransaction asks for one call of Transactor.Begin.
	BeginTransaction struct {
		ID      driver.Identity
		Buckets []driver.Handle
		Offsets []*messages.Record
	}
	// EndTransaction asks for one call of Transactor.End.
	EndTransaction struct {
		ID     driver.Identity
		Commit bool
	}
	// TransactorDone answers each of those three.
	TransactorDone struct {
		ID     driver.Identity
		Faults driver.Faults
		Err    error
	}
	// StartTransaction has the coordinator choose the calls of a transaction. The message
	// goes to the back of the mailbox, so that the calls ahead of it share the transaction.
	StartTransaction struct{}
)

// From a table, a destination, a bucket, the dispatcher or the coordinator to the locator.
type (
	// RouteMissing says that records are waiting for a lookup of the space.
	RouteMissing struct {
		Table Table
		Space string
	}
	// Rerouted answers RoutesChanged, and lists the spaces that records are still waiting for.
	Rerouted struct {
		Table   Table
		Routes  *Routes
		Missing []string
	}
	// NeedLocation says whether the bucket has records but no node.
	NeedLocation struct {
		Bucket *Bucket
		Needed bool
	}
	// NotServed is evidence that the bucket is not where a request went. Hint is where it is, if the node said.
	NotServed struct {
		Destination Destination
		Used        *Location
		Hint        driver.Node
		HintVersion int64
	}
	// Suspect asks for a lookup in the background, and evicts nothing. Writing says that a write outside the bucket waits for it.
	Suspect struct {
		Destination Destination
		Writing     bool
	}
	// Retired says that a retiring destination has handed all its records back to its table.
	Retired struct{ Destination Destination }
	// NodeUnreachable says that a node did not answer. Only a Refused dial is evidence that its buckets have moved.
	NodeUnreachable struct {
		Node    *Node
		Refused bool
	}
)

// From the locator to a table, or through a destination to its buckets.
type (
	// RoutesChanged has a table route its waiting records again, and then show the routes to senders.
	RoutesChanged struct{ Routes *Routes }
	// Moved gives a bucket its latest location.
	Moved struct{ Location *Location }
	// Retire has a bucket wait for its requests in flight, hand its records back to its table, and stop.
	Retire struct{}
	// NodeDied says that a node has refused a dial, so the process that held our requests has ended.
	NodeDied struct{ Node *Node }
	// ResyncLocations says that the locator has lost messages in a panic, so everybody must state their needs again.
	ResyncLocations struct{}
)

// Between the locator and the goroutine of a lookup, and from the locator to itself.
type (
	// Lookup asks for one call of the driver's Locate.
	Lookup struct{ Queries []driver.Query }
	// LookupDone has an answer for each query, and the Traits of each answer's table.
	LookupDone struct {
		Lookup  *Lookup
		Answers []driver.Located
		Traits  []driver.Traits
	}
	// ReviewTables has the locator publish routes and start lookups. The message goes
	// to the back of the mailbox, so that the misses ahead of it share a lookup.
	ReviewTables struct{}
)

// From an actor's shell to its state machine.
type (
	// Tick says that the time in Output.WakeAt has come. It may come early or twice.
	Tick struct{}
	// Panicked says that the state machine panicked on a message, and must restore order.
	Panicked struct {
		Message Message
		Cause   error
	}
)

// A Message is one of the structs above. Those that an Attempt holds, or that
// are compared by identity, are sent by pointer, and the others by value.
type Message interface{ isMessage() }

func (RecordsAdded) isMessage()     {}
func (Cancel) isMessage()           {}
func (ResumeGets) isMessage()       {}
func (Abort) isMessage()            {}
func (Flush) isMessage()            {}
func (MemoryLow) isMessage()        {}
func (Wakeup) isMessage()           {}
func (*Offer) isMessage()           {}
func (Stopped) isMessage()          {}
func (*Drain) isMessage()           {}
func (AlarmDue) isMessage()         {}
func (Returned) isMessage()         {}
func (TableHeld) isMessage()        {}
func (ResyncWakeup) isMessage()     {}
func (Dial) isMessage()             {}
func (*Request) isMessage()         {}
func (Disconnect) isMessage()       {}
func (LinkHealth) isMessage()       {}
func (ServeLinks) isMessage()       {}
func (*Verdict) isMessage()         {}
func (Encoded) isMessage()          {}
func (Connected) isMessage()        {}
func (Disconnected) isMessage()     {}
func (Answered) isMessage()         {}
func (Throttled) isMessage()        {}
func (NeedProducerID) isMessage()   {}
func (ProducerID) isMessage()       {}
func (ProducerIDUsed) isMessage()   {}
func (CallAccepted) isMessage()     {}
func (CallRouted) isMessage()       {}
func (CallWritten) isMessage()      {}
func (CallCancelled) isMessage()    {}
func (InitProducer) isMessage()     {}
func (BeginTransaction) isMessage() {}
func (EndTransaction) isMessage()   {}
func (TransactorDone) isMessage()   {}
func (StartTransaction) isMessage() {}
func (RouteMissing) isMessage()     {}
func (Rerouted) isMessage()         {}
func (NeedLocation) isMessage()     {}
func (NotServed) isMessage()        {}
func (Suspect) isMessage()          {}
func (Retired) isMessage()          {}
func (NodeUnreachable) isMessage()  {}
func (RoutesChanged) isMessage()    {}
func (Moved) isMessage()            {}
func (Retire) isMessage()           {}
func (NodeDied) isMessage()         {}
func (ResyncLocations) isMessage()  {}
func (*Lookup) isMessage()          {}
func (LookupDone) isMessage()       {}
func (ReviewTables) isMessage()     {}
func (Tick) isMessage()             {}
func (Panicked) isMessage()         {}
