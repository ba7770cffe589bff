package actors

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// A nudge is a message to a bucket that needs no content. The others are *drain and *verdict.
type nudge uint8

const (
	// look says that the inbox, the location or the client has changed.
	look nudge = iota
	// alarm says that the time the bucket asked to be woken at has come.
	alarm
	// sweep says that a caller has withdrawn records.
	sweep
	// resume says that there is room for answers again.
	resume
	// restate says that the dispatcher has forgotten the bucket and its batches.
	restate
)

// nodeDied says that the node has refused a dial, so the process that had our requests has ended.
type nodeDied struct{ node driver.Node }

func (nudge) isMessage()    {}
func (nodeDied) isMessage() {}

// A bucket is the actor for the writes, or the gets, of one destination. It
// owns their queue, sequence window, holds and deadlines.
type bucket struct {
	address
	inbox  *inbox
	engine *Engine
	table  *table
	dest   *destination
	gets   bool

	courier courier
	// held, view and backlog let other goroutines see how the bucket is doing.
	held    atomic.Bool
	view    view
	backlog struct {
		sync.Mutex
		batching.Summary
	}

	// slot is the dispatcher's own, and the rest is this actor's.
	slot slot

	now     mono.Time
	queue   batching.Queue
	flights []*flight
	place   *place
	// lastLink is where the last batch went.
	lastLink *link
	holds    throttle.Controller
	// failedAt is where a batch last failed, if none has succeeded since.
	failedAt *place
	// cohort is the reason for which the bucket shares a probe with others on that node.
	cohort messages.Reason
	// notBefore keeps a row's writes in different milliseconds.
	notBefore mono.Time
	wanting   bool
	finished  bool
	// told is what the dispatcher last heard.
	told wakeup
}

func newBucket(d *destination, gets bool) *bucket {
	e := d.table.engine
	b := &bucket{engine: e, table: d.table, dest: d, gets: gets, place: d.place.Load()}
	if b.inbox = &d.writes; gets {
		b.inbox = new(inbox)
	}
	b.told = b.idle()
	b.queue = batching.NewQueue(batching.Rules{Traits: d.traits, Gets: gets, MaxRetries: e.settings.MaxRetries}, b.resolve)
	b.inbox.open(&e.commons, batching.Size{Bytes: d.traits.BatchBytes, Records: d.traits.BatchRecords}, gets)
	b.placeAccount()
	b.courier = courier{engine: e, account: &b.inbox.account, bucket: d.name}
	d.running.Add(1)
	e.system.spawn(&b.address, "bucket", b, e.system.quick)
	e.buckets.add(b)
	if e.aborted.Load() { // Close may have listed the buckets already
		b.inbox.close()
		b.send(look)
	}
	return b
}

func (b *bucket) receive(m message, now mono.Time) {
	b.now = now
	b.follow()
	b.queue.UnblockRows(now)
	if b.told.alarm <= now {
		b.expire()
	}
	switch m := m.(type) {
	case *drain:
		b.draw((*flight)(m))
	case *verdict:
		b.land((*flight)(m))
	case refusedIdentity:
		b.failAll(m.err)
	case nodeDied:
		b.queue.NodeDied(m.node)
	case nudge:
		b.heed(m)
	}
	b.review(m)
}

// recoverFrom fails the records whose state is in doubt, and carries on with an empty queue.
func (b *bucket) recoverFrom(m message, cause error, now mono.Time) {
	b.now = now
	b.failAll(cause)
	if f, ok := m.(*drain); ok {
		f.batch = nil
	}
	b.review(m)
}

func (b *bucket) heed(n nudge) {
	switch n {
	case sweep:
		b.withdraw(batching.Cancelled())
		b.withdraw(batching.Aborted())
	case resume:
		if b.queue.Resume(); b.engine.isClosing() {
			b.withdraw(batching.Unsent(messages.ErrClosed, b.forsaken))
		}
	case restate:
		b.recall()
	case look, alarm:
	}
}

func (b *bucket) sweepOut() { b.send(sweep) }

func (b *bucket) gone() bool { return b.dest.retired.Load() && b.dest.running.Load() == 0 }

// review ends every message: it does what has become due, and tells the dispatcher what it must know.
func (b *bucket) review(m message) {
	switch {
	case b.finished:
	case b.engine.aborted.Load():
		b.inbox.close()
		b.failAll(messages.ErrClosed)
		b.finish()
	case len(b.flights) > 0:
	case b.dest.retired.Load():
		b.handBack()
	case b.place.refusal.at(b.now) != nil:
		b.failAll(b.place.refusal.err)
	}
	b.report(m)
}

// follow takes in a change of location, and ends the holds that it makes pointless.
func (b *bucket) follow() {
	if now := b.dest.place.Load(); now != b.place {
		moved := now.node != b.place.node
		if b.place = now; moved {
			b.placeAccount()
		}
	}
	if b.failedAt == nil || b.place.node == nil || b.place.Node.ID == b.failedAt.Node.ID {
		return
	}
	b.holds.Lift(messages.ReasonDisk)
	if b.place.hinted && b.place.Version > b.failedAt.Version { // equal versions could point at each other
		b.holds.Lift(messages.ReasonRetry)
	}
	b.failedAt, b.cohort = nil, messages.ReasonNone
	b.publish(b.view.load().last)
}

func (b *bucket) placeAccount() {
	if b.place.node == nil {
		b.inbox.account.Place(nil)
	} else {
		b.inbox.account.Place(&b.place.node.link(b.gets).share)
	}
}

func (b *bucket) expire() {
	if b.queue.Backlog().Plus(b.inbox.summary()).Deadline() <= b.now {
		b.withdraw(batching.Expired(b.now))
	}
}

func (b *bucket) withdraw(w batching.Withdrawal) {
	// A batch that has not been written yet can still be spared all doubt.
	if slices.ContainsFunc(b.flights, func(f *flight) bool { return w.Concerns(f.batch) }) {
		b.recall()
	}
	b.queue.Join(b.inbox.collect())
	b.queue.Withdraw(w)
}

// recall takes back the batches that no connection has written, newest first.
func (b *bucket) recall() {
	for i := len(b.flights) - 1; i >= 0; i-- {
		if f := b.flights[i]; f.recall() || f.state.Load() == recalled {
			b.land(f)
		}
	}
}

// surrender empties the bucket, and returns the records that are free to go elsewhere.
func (b *bucket) surrender(cause error) batching.Line {
	b.recall()
	for _, f := range b.flights {
		b.queue.BlockRows(f.batch, f.place.Node, b.now.Add(b.engine.settings.RequestTimeout))
	}
	b.flights = nil
	b.queue.Join(b.inbox.collect())
	return b.queue.Surrender(cause)
}

func (b *bucket) failAll(cause error) {
	line := b.surrender(cause)
	line.Withdraw(batching.Everything(cause), b.resolve)
}

var errBucketGone = errors.New("the bucket no longer exists")

// handBack returns a retired bucket's records to the lobby, to be routed again.
func (b *bucket) handBack() {
	if b.now < b.notBefore {
		return
	}
	b.inbox.close()
	line := b.surrender(errBucketGone)
	if !b.table.lobby.takeBack(line, &b.inbox.account) {
		line.Withdraw(batching.Everything(messages.ErrClosed), b.resolve)
	}
	b.finish()
}

func (b *bucket) finish() {
	b.finished = true
	used, _ := b.queue.NeedsIdentity()
	b.dest.identities.retire(used)
	b.dest.running.Add(-1)
	b.table.ring()
	b.engine.buckets.remove(b)
}

// draw fills a flight with the next batch. Holds are checked again here,
// since one may have come after the dispatcher last heard from the bucket.
func (b *bucket) draw(f *flight) {
	if b.nextLink() != f.link || b.eligibleAt() > b.now {
		return
	}
	if f.link != b.lastLink {
		b.lastLink = f.link
		b.queue.Moved()
	}
	if b.queue.Waiting().Bytes < b.queue.Limit().Bytes/2 {
		b.queue.Join(b.inbox.collectFirst())
	}
	if b.queue.Waiting().Deadline() <= b.now {
		b.expire()
	}
	draw := batching.Draw{Now: b.now, Size: f.allowance}
	if b.gets {
		draw.Stalled = b.stalled
		defer b.awaitRoomForAnswers(b.engine.stalls.resumes.Load())
	}
	if batch := b.queue.Take(draw); batch != nil {
		f.load(batch, b.place)
		if batch.Doubt && batch.Identity.Valid {
			f.repeat = &driver.Repeat{Table: batch.Table, Handle: b.place.handle, Identity: batch.Identity, Dated: b.queue.Dated()}
		}
		b.flights = append(b.flights, f)
		b.dest.used.Store(true)
	}
}

// land takes in the verdict on a flight.
func (b *bucket) land(f *flight) {
	i := slices.Index(b.flights, f)
	if i < 0 {
		return // the bucket has given up on it
	}
	b.flights = slices.Delete(b.flights, i, i+1)
	if f.state.Load() == recalled {
		b.queue.Land(b.now, f.batch, nil)
		return
	}
	v := &f.verdict
	if b.dest.traits.ExclusiveRows && !b.gets {
		b.notBefore = b.now.Add(time.Millisecond)
	}
	if f.unanswered {
		b.queue.BlockRows(f.batch, f.place.Node, b.now.Add(b.engine.settings.RequestTimeout))
		if isHangUp(v.Err) {
			v = new(b.queue.HungUp(f.batch, *v))
		}
	}
	if retrying := b.queue.Land(b.now, f.batch, v); retrying {
		if v.Action == driver.OutOfSequence && f.retries == 0 {
			b.engine.log.Warn("the server has lost track of this producer, and may have lost acknowledged records",
				"table", b.table.name, "bucket", b.dest.name, "error", v.Err)
		}
		b.backOff(f)
	} else if v.Action == driver.Done || v.Answers != nil && v.Action != driver.Retry {
		b.succeed(f)
	}
	switch v.Evidence {
	case driver.NotHere:
		b.engine.locator.send(&denied{dest: b.dest, used: f.place.Placement})
	case driver.Moved:
		b.engine.locator.send(&denied{b.dest, f.place.Placement, locator.Placement{Node: v.Hint, Version: v.HintVersion}})
	case driver.Suspect:
		b.dest.askRefresh()
	case driver.NoEvidence:
	}
}

func (b *bucket) succeed(f *flight) {
	b.inbox.account.Earn(int64(f.bytes + overhead*f.records))
	if b.failedAt != nil && b.now >= b.holds.Until() {
		b.holds.Succeed(b.now)
		b.failedAt, b.cohort = nil, messages.ReasonNone
		b.publish(nil)
		b.engine.log.Debug("bucket recovered", "table", b.table.name, "bucket", b.dest.name)
	}
	if signal := f.verdict.Signal; signal.Reason != messages.ReasonNone && signal.Scope == messages.ScopeBucket {
		b.hold(throttle.Observation{Signal: signal})
		b.publish(b.view.load().last)
	}
}

// backOff holds the bucket after a failure, unless the hold is the dispatcher's to keep.
func (b *bucket) backOff(f *flight) {
	signal := f.verdict.Signal
	if signal.Reason == messages.ReasonNone {
		signal = messages.Signal{Reason: messages.ReasonRetry}
	}
	if signal.Scope == messages.ScopeBucket {
		if b.failedAt == nil {
			b.engine.log.Debug("bucket held", "table", b.table.name, "bucket", b.dest.name, "reason", signal.Reason, "error", f.verdict.Err)
		}
		b.hold(throttle.Observation{Signal: signal, Rejected: true, Retries: f.retries})
		b.failedAt, b.cohort = f.place, messages.ReasonNone
		if throttle.SharesProbe(signal.Reason) {
			b.cohort = signal.Reason
		}
		b.publish(f.verdict.Err)
		b.recall()
	}
	b.follow()
}

func (b *bucket) hold(o throttle.Observation) {
	o.Jitter = rand.Float64()
	b.engine.counters.noteHold(o.Signal.Reason, b.holds.Observe(&b.engine.policies, b.now, o))
}

// resolve is where the queue's entries end.
func (b *bucket) resolve(batch *batching.Batch, fate batching.Fate) {
	switch {
	case fate.Outcome == messages.Applied:
		b.courier.deliver(batch, fate, nil)
	case expired(fate) && b.place.node == nil:
		b.table.failUnlocated(batch, b.explain(batch, fate), &b.courier, b.now)
	default:
		b.courier.deliver(batch, fate, b.explain(batch, fate))
	}
}
