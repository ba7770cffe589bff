// Package bucket is the state machine of a bucket actor, which serves the writes,
// or the gets, of one Kafka partition, HBase region or Fluss bucket.
//
// A bucket owns its records from the inbox to their results: their queue, sequence
// numbers, deadlines and retries, and the holds that concern it alone. It has no
// timer. It tells the dispatcher when it must be woken, and offers a batch when asked.
package bucket

import (
	"errors"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// Config is what all of a client's buckets have in common.
type Config struct {
	Linger, RequestTimeout time.Duration
	MaxRetries             int
	Policies               *throttle.Config
	// Jitter returns a random number from 0 to 1.
	Jitter              func() float64
	Counters            *status.Counters
	Dispatcher, Locator msg.Address
}

// Ports are where a bucket's records come from and go to. Records do not travel
// in messages, because a message per record would cost too much. No method waits.
type Ports interface {
	// Exchange publishes the bucket's backlog for Stats, and describes what is in the inbox.
	Exchange(backlog batching.Summary) (inbox batching.Summary)
	// TakeAll empties the inbox. TakeFirst takes its first batch, and leaves the others to go on filling.
	TakeAll() batching.List
	TakeFirst() batching.List
	// HandBack returns records to their table, to be routed again. It fails if the client has closed.
	HandBack(batching.List) bool
	// Suspend offers to give up the actor of an idle bucket, and reports whether that was accepted.
	// If so, the bucket's next record starts a new actor with what was saved.
	Suspend(Saved) bool

	// SetNode, SetUnhealthy and Earn are those of the bucket's memory.Account.
	SetNode(*memory.Node)
	SetUnhealthy(reason memory.Reason, on bool)
	Earn(bytes int64)

	// Deliver gives the entries of a batch their results. err is nil if they were applied.
	Deliver(b *batching.Batch, r batching.Resolution, err *messages.Error)
	// DeliverUnlocated is Deliver for entries whose time ran out for want of a location.
	DeliverUnlocated(b *batching.Batch, r batching.Resolution, err *messages.Error, now mono.Time)
	// Postpone reports whether a get must wait for its caller to read earlier answers. If so, it arranges for ResumeGets.
	Postpone(get *batching.Entry) bool
	// Abandoned reports whether a get is backlogged by a stream that nobody seems to read.
	Abandoned(get *batching.Entry, now mono.Time) bool
}

// A Bucket is the state of one bucket actor.
type Bucket struct {
	*Config
	address *msg.Bucket
	ports   Ports
	// now and out are those of the current step.
	now mono.Time
	out *msg.Output

	location *msg.Location
	queue    batching.Queue
	// attempts is the batches that have been offered and have no verdict yet, oldest first.
	attempts []attempt
	// lastLink is where the last batch went.
	lastLink *msg.Link

	holds throttle.Controller
	// failedAt is where a batch last failed, if none has succeeded since.
	failedAt *msg.Location
	// notBefore keeps the writes to a row in different milliseconds, or waits for the last transaction to end.
	notBefore mono.Time
	// probeGroup is the reason for which the bucket takes turns with others to probe the node of failedAt.
	probeGroup messages.Reason

	// failure, if set, is the cause with which all records end as soon as no connection is reading them.
	failure error
	// producerIDError is why the last request for a producer id failed.
	producerIDError            error
	retiring, aborted, stopped bool

	// These are what others were last told: the dispatcher, the ledger, the locator and the source of producer ids.
	wakeup                               msg.Wakeup
	held, needsLocation, needsProducerID bool
}

// Saved is what an idle bucket must remember while it has no actor. The zero value is that of a new bucket.
type Saved struct {
	Queue     batching.Saved
	notBefore mono.Time
}

// New returns an empty bucket.
func New(config *Config, address *msg.Bucket, ports Ports, at *msg.Location, saved Saved) *Bucket {
	b := &Bucket{Config: config, address: address, ports: ports, location: at, notBefore: saved.notBefore}
	b.queue = batching.NewQueue(batching.Rules{Traits: address.Info.Traits, Gets: address.Gets, MaxRetries: config.MaxRetries}, b)
	b.queue.Restore(saved.Queue)
	b.wakeup = msg.Wakeup{Bucket: address, Alarm: mono.Never}
	b.tellLedgerOfNode()
	return b
}

// Step implements msg.Core.
func (b *Bucket) Step(now mono.Time, m msg.Message, out *msg.Output) {
	if b.stopped {
		return
	}
	b.now, b.out = now, out
	if panicked, ok := m.(msg.Panicked); ok {
		m = b.recoverFrom(panicked)
	} else {
		b.queue.UnblockRows(now)
		if b.wakeup.Alarm <= now {
			b.expire()
		}
		b.handle(m)
	}
	b.finishPending()
	if !b.stopped {
		b.report(m)
		b.suspendIfIdle()
	}
}

func (b *Bucket) handle(m msg.Message) {
	switch m := m.(type) {
	case *msg.Drain:
		b.offer(m)
	case *msg.Verdict:
		b.applyVerdict(m)
	case msg.Returned:
		b.takeBack(m.Attempt)
	case msg.Encoded:
		b.encoded(m.Attempt)
	case msg.ProducerID:
		b.producerIDArrived(m)
	case msg.Cancel:
		b.withdrawUnwanted()
	case msg.ResumeGets:
		b.resumeGets(m.Closing)
	case msg.NodeDied:
		b.queue.NodeDied(m.Node.Node)
	case msg.RecordsAdded, msg.AlarmDue:
		// These only need the report that ends every step.
	default:
		b.noteState(m)
	}
}

// noteState handles the messages that tell of a lasting change, which must not be lost even in a panic.
func (b *Bucket) noteState(m msg.Message) {
	switch m := m.(type) {
	case msg.Moved:
		b.moved(m.Location)
	case msg.Retire:
		b.retiring = true
	case msg.Abort:
		b.aborted, b.failure = true, messages.ErrClosed
	case msg.TableHeld:
		b.ports.SetUnhealthy(memory.TableHeld, m.Held)
	case msg.ResyncWakeup:
		b.ports.SetUnhealthy(memory.TableHeld, false)
		b.recallOffers()
	case msg.ResyncLocations:
		b.out.Send(b.Locator, msg.NeedLocation{Bucket: b.address, Needed: b.needsLocation})
	}
}

// recoverFrom has all records fail, since their state is in doubt after a panic.
// It returns the message that caused the panic, which may still need its answer.
func (b *Bucket) recoverFrom(p msg.Panicked) msg.Message {
	b.failure, b.needsProducerID = p.Cause, false
	if drain, ok := p.Message.(*msg.Drain); ok {
		drain.Attempt.Offer.Records = nil
	}
	b.noteState(p.Message)
	return p.Message
}

// finishPending fails or hands back the bucket's records, if that is due and nothing stands in its way.
func (b *Bucket) finishPending() {
	if b.failure == nil && len(b.attempts) == 0 && !b.retiring {
		b.failure = b.location.Refusal.At(b.now, b.address.Gets)
	}
	if b.failure != nil {
		b.failAll()
	}
	switch {
	case b.failure != nil:
	case b.aborted:
		b.stop()
	case b.retiring && len(b.attempts) == 0 && b.now >= b.notBefore:
		b.handBack()
		b.stop()
	}
}

// failAll ends all records with b.failure and clears it, unless a connection is reading some of them.
func (b *Bucket) failAll() {
	if lent := b.secureRecords(batching.Everything(b.failure)); lent {
		return
	}
	for _, a := range b.attempts {
		b.blockRows(a)
	}
	b.attempts = nil
	unsent := b.empty(b.failure)
	unsent.Withdraw(batching.Everything(b.failure), b)
	b.failure = nil
}

var errBucketGone = errors.New("the bucket no longer exists")

// handBack returns a retiring bucket's records to its table, to be routed again.
// Those of a transaction fail instead, because it has not been readied for other buckets.
func (b *Bucket) handBack() {
	unsent := b.empty(errBucketGone)
	if b.address.Info.Traits.Transactional && !b.address.Gets {
		unsent.Withdraw(batching.Everything(errBucketGone), b)
	} else if taken := b.ports.HandBack(unsent); !taken {
		unsent.Withdraw(batching.Everything(messages.ErrClosed), b)
	}
}

// empty ends the sealed batches with the cause, and returns all other records.
func (b *Bucket) empty(cause error) batching.List {
	b.queue.Join(b.ports.TakeAll())
	return b.queue.Empty(cause)
}

// suspendIfIdle gives up the actor if the bucket has nothing under way and no trouble to remember.
func (b *Bucket) suspendIfIdle() {
	if !b.queue.Idle() || b.held || b.failedAt != nil || b.needsLocation {
		return
	}
	if suspended := b.ports.Suspend(Saved{b.queue.Save(), b.notBefore}); suspended {
		b.stopped, b.out.Stop = true, true
		b.out.Send(b.Dispatcher, msg.Stopped{Bucket: b.address})
	}
}

func (b *Bucket) stop() {
	b.stopped, b.out.Stop = true, true
	if used, _ := b.queue.NeedsProducerID(); used.Valid {
		b.out.Send(b.address.Info.ProducerIDs, msg.ProducerIDUsed{ID: used})
	}
	b.out.Send(b.Dispatcher, msg.Stopped{Bucket: b.address})
	b.out.Send(b.address.Destination, msg.Stopped{Bucket: b.address})
}
