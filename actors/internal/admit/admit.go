// Package admit takes records from their senders to the buckets' inboxes.
//
// Admission runs on the sender's goroutine. It charges a record to the memory limit, routes it by
// an immutable snapshot of the table's routes, and appends it to the inbox of its bucket. A record
// whose bucket is not known waits among its table's unrouted records, until the table's router
// moves it on. Routing calls a driver and perhaps a user's partitioner, so it never runs in an actor.
//
// Locks are taken in this order: a table's routing lock, the table's lock,
// a destination's, an inbox's, and then those of packages memory, deliver and host.
package admit

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/bucket"
	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
)

// Config is what an Admitter needs from the rest of the client.
type Config struct {
	DeliveryTimeout time.Duration
	Clock           mono.Clock
	Ledger          *memory.Ledger
	Epochs          *memory.Epochs
	Counters        *status.Counters
	Guard           *task.Guard
	Delivery        *deliver.Shared
	Locator         msg.Address
	// TableName returns the one spelling that stands for all spellings of a table's name.
	TableName func(string) string
	// MemoryLow stops records from lingering, because somebody needs their memory.
	MemoryLow func()
	// StartBucket starts the actor of a bucket, and sets the Address of its msg.Bucket.
	StartBucket func(address *msg.Bucket, ports bucket.Ports, at *msg.Location, saved bucket.Saved)
	// MaxBuckets is how many bucket actors may be running before the idle ones are suspended.
	MaxBuckets int64
	// StreamsWithdraw has the context of an ordered stream also withdraw its unsent records.
	StreamsWithdraw bool
	// NotAtomic, unless nil, is why every atomic call is refused. Transactions is nil unless the client is transactional.
	NotAtomic    error
	Transactions *Transactions
}

// An Admitter is the entrance of one client. It is safe for concurrent use.
type Admitter struct {
	Config
	// largest is the most that one record may be charged. The ledger's copy shares a cache line with its counters.
	largest      int64
	wall         mono.Wall
	transactions *transactions

	tables sync.Map // It maps a name to its *table.
	// recent is the table whose routes changed last. Most clients have one table, and this spares them the map.
	recent  atomic.Pointer[table]
	buckets task.Set[*Bucket]
	// inboxes counts those that are open.
	inboxes atomic.Int64
	// timers are for senders that wait.
	timers sync.Pool

	// closing is closed when admission stops, and aborted is set when the remaining records must end.
	closing   chan struct{}
	closeOnce sync.Once
	aborted   atomic.Bool
}

// New returns an admitter that knows no table.
func New(config Config) *Admitter {
	a := &Admitter{Config: config, largest: config.Ledger.Largest(), closing: make(chan struct{})}
	if config.Transactions != nil {
		a.transactions = newTransactions(*config.Transactions, a)
	}
	a.timers.New = func() any { return time.NewTimer(time.Hour) }
	return a
}

// table returns the table of that name, which need not exist in the cluster.
func (a *Admitter) table(name string) *table {
	if t := a.recent.Load(); t != nil && t.name == name {
		return t
	}
	name = a.TableName(name)
	t, found := a.tables.Load(name)
	if !found {
		name = strings.Clone(name)
		t, _ = a.tables.LoadOrStore(name, newTable(a, name))
	}
	return t.(*table)
}

func (a *Admitter) tooManyBuckets() bool { return a.inboxes.Load() > a.MaxBuckets }

func (a *Admitter) allTables(yield func(*table) bool) {
	a.tables.Range(func(_, t any) bool { return yield(t.(*table)) })
}

// Broadcast passes a message to every table and every bucket, after an actor has panicked.
func (a *Admitter) Broadcast(m msg.Message) {
	for t := range a.allTables {
		t.Send(m)
	}
	for _, b := range a.buckets.List() {
		b.destination.suspected.Store(false) // The Suspect may be among the messages that were lost.
		b.Send(m)
	}
}

// Close stops admission, and returns the last epoch.
func (a *Admitter) Close() *memory.Epoch {
	a.closeOnce.Do(func() { close(a.closing) })
	return a.Epochs.Close()
}

// Abort gives every remaining record its result, and returns when the buckets have stopped.
// It asks nothing of the dispatcher or the locator, so it works whatever state they are in.
func (a *Admitter) Abort() {
	a.aborted.Store(true)
	// Tables go first, because records pass from them to buckets, new ones included.
	for t := range a.allTables {
		t.close()
	}
	for _, b := range a.buckets.List() {
		b.closeAndSend(msg.Abort{})
	}
	<-a.buckets.Emptied()
}
