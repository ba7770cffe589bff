package bucket_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/actors/internal/bucket"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/coretest"
	"github.com/sluice/sluice/throttle"
)

const (
	ms     = time.Millisecond
	second = time.Second
	// recordBytes is the size of every record. Three of them fill a batch.
	recordBytes = 10
)

type (
	input = coretest.Input[*world]
	steps = []coretest.Step[*world]
	rules = map[string]steps
)

var (
	at, send          = coretest.At[*world], coretest.Send[*world]
	together, panicOn = coretest.Together[*world], coretest.PanicOn[*world]

	n1, n2 = msg.NewNode(driver.Node{ID: "n1"}), msg.NewNode(driver.Node{ID: "n2"})
)

// run tests a bucket on n1 that lingers for 5 ms, and retries a batch twice.
func run(t *testing.T, kind batching.Rules, given steps, cases rules) {
	kind.BatchBytes, kind.BatchRecords = 3*recordBytes, 100
	coretest.Run(t, func(trace *coretest.Trace) *world {
		w := &world{Trace: trace, kind: kind, epoch: memory.NewEpochs().Current(), unhealthy: map[memory.Reason]bool{}}
		info := &msg.BucketInfo{Origin: &msg.Origin{Traits: kind.Traits, ProducerIDs: coretest.Name("ids")}}
		w.address = &msg.Bucket{Destination: destination{}, Info: info, Gets: kind.Gets}
		w.config = &bucket.Config{
			Linger: 5 * ms, RequestTimeout: 30 * second, MaxRetries: 2,
			Policies: &throttle.Config{Disk: backoff.Range{Initial: second, Max: 10 * second}}, Jitter: coretest.Jitter,
			Counters: new(status.Counters), Dispatcher: coretest.Name("dispatcher"), Locator: coretest.Name("locator"),
		}
		w.start(bucket.Saved{})
		return w
	}, given, cases)
}

type destination struct{ msg.Destination }

func (destination) String() string { return "destination" }

// A world is a bucket and its ports. It is also the caller of every record.
type world struct {
	msg.Core
	*coretest.Trace
	kind      batching.Rules
	address   *msg.Bucket
	epoch     *memory.Epoch
	inbox     batching.List
	unhealthy map[memory.Reason]bool
	// attempts has one attempt for each Drain so far. The inputs number them from 1.
	attempts []*msg.Attempt

	config *bucket.Config
	saved  bucket.Saved

	cancelled, backlogged, tableClosed, tooManyBuckets bool
}

func (w *world) Exchange(batching.Summary) batching.Summary { return w.inbox.Summary() }
func (w *world) TakeAll() batching.List                     { return w.inbox.Take() }
func (w *world) TakeFirst() batching.List                   { return w.inbox.TakeFirst() }
func (w *world) SetNode(*memory.Node)                       {}
func (w *world) Earn(int64)                                 {}
func (w *world) Postpone(*batching.Entry) bool              { return w.backlogged }
func (w *world) Abandoned(*batching.Entry, mono.Time) bool  { return w.backlogged }
func (w *world) Wants(int64) bool                           { return !w.cancelled }

func (w *world) start(saved bucket.Saved) {
	w.Core = bucket.New(w.config, w.address, w, &msg.Location{Node: n1}, saved)
}

func (w *world) Suspend(saved bucket.Saved) bool {
	w.saved = saved
	return w.tooManyBuckets && w.inbox.Summary().Records == 0
}

// crowd makes the client have more bucket actors than it wants.
func crowd(w *world) []msg.Message {
	w.tooManyBuckets = true
	return nil
}

// restart starts a new actor in the place of a suspended one.
func restart(w *world) []msg.Message {
	w.start(w.saved)
	return nil
}

func (w *world) HandBack(records batching.List) bool {
	for b := range records.All() {
		if !w.tableClosed {
			w.Note("table: %v handed back", keys(b))
		}
	}
	return !w.tableClosed
}

func (w *world) SetUnhealthy(reason memory.Reason, on bool) {
	if w.unhealthy[reason] != on {
		w.unhealthy[reason] = on
		w.Note("ledger: %s=%v", map[memory.Reason]string{memory.Held: "held", memory.TableHeld: "tableHeld"}[reason], on)
	}
}

func (w *world) Deliver(b *batching.Batch, r batching.Resolution, err *messages.Error) {
	switch {
	case b.Unresolved() == 0:
	case err == nil:
		w.Note("caller: %v %v", keys(b), r.Outcome)
	default:
		w.Note("caller: %v %v, %v", keys(b), r.Outcome, err.Cause)
	}
}

func (w *world) DeliverUnlocated(b *batching.Batch, r batching.Resolution, _ *messages.Error, _ mono.Time) {
	w.Note("caller: %v %v, unlocated", keys(b), r.Outcome)
}

// keys returns the keys of a batch. Those of retained copies are in brackets.
func keys(b *batching.Batch) (keys []string) {
	for _, e := range b.Entries {
		format := "%s"
		if e.Flags.Has(batching.Retained) {
			format = "(%s)"
		}
		keys = append(keys, fmt.Sprintf(format, e.Record.Key))
	}
	return keys
}

func (w *world) Observe(m msg.Message) string {
	switch m := m.(type) {
	case msg.Wakeup:
		return w.describeWakeup(m)
	case *msg.Offer:
		return describeOffer(m) + ", then " + w.describeWakeup(m.Next)
	case msg.NeedLocation:
		return fmt.Sprint(m.Needed)
	case msg.NotServed:
		return m.Used.Node.ID + when(m.Hint.ID != "", " hint="+m.Hint.ID)
	case msg.NeedProducerID:
		return when(m.Spent.Valid, fmt.Sprint("spent=", m.Spent.ID))
	case msg.ProducerIDUsed:
		return fmt.Sprint(m.ID.ID)
	}
	return ""
}

// describeWakeup leaves out the times that have passed, so a bare node means "at once".
func (w *world) describeWakeup(m msg.Wakeup) string {
	if m.Link == nil {
		return "idle" + w.Upcoming("alarm", m.Alarm)
	}
	return m.Link.Node.ID + w.Upcoming("eligible", m.Eligible) + when(m.Due != m.Eligible, w.Upcoming("due", m.Due)) +
		w.Upcoming("alarm", m.Alarm) + when(m.Retry, " retry") + when(m.ProbeGroup != messages.ReasonNone, " probes="+m.ProbeGroup.String())
}

func describeOffer(m *msg.Offer) string {
	if m.Records == nil {
		return "nothing"
	}
	numbers := fmt.Sprintf(" id=%d sequence=%d", m.Batch.Identity.ID, m.Batch.Sequence)
	return fmt.Sprint(keys(m.Records.(*batching.Batch))) + when(m.Batch.Identity.Valid, numbers) + when(m.Repeat != nil, " repeat")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// add puts a record in the inbox for each word, which is its key.
func add(words string, options ...func(*batching.Entry)) input {
	return func(w *world) []msg.Message {
		for key := range strings.FieldsSeq(words) {
			e := batching.Entry{Record: &messages.Record{Key: []byte(key)}, Caller: w, Epoch: w.epoch, Deadline: mono.Never, Size: recordBytes}
			for _, option := range options {
				option(&e)
			}
			w.inbox.Append(new(batching.Header), &e, w.kind.BatchLimit(), 1, w.Now)
		}
		return []msg.Message{msg.RecordsAdded{}}
	}
}

func urgent(e *batching.Entry)      { e.Flags |= batching.Urgent }
func cancellable(e *batching.Entry) { e.Flags |= batching.Cancellable }

func deadline(d time.Duration) func(*batching.Entry) {
	return func(e *batching.Entry) { e.Deadline = coretest.Time(d) }
}

// change returns an input that changes the world, and then sends the messages.
func change(f func(*world), messages ...msg.Message) input {
	return func(w *world) []msg.Message {
		f(w)
		return messages
	}
}

var (
	alarm      = send(msg.AlarmDue{})
	cancel     = change(func(w *world) { w.cancelled = true }, msg.Cancel{})
	closeTable = change(func(w *world) { w.tableClosed = true })
	stopRead   = change(func(w *world) { w.backlogged = true })
	catchUp    = change(func(w *world) { w.backlogged = false }, msg.ResumeGets{})
)

func moved(to msg.Location) input { return send(msg.Moved{Location: &to}) }

func producerID(id int64) input {
	return send(msg.ProducerID{ID: driver.Identity{ID: id, Valid: true}})
}

func drain(n *msg.Node) input { return drainAtMost(n, 100) }

func drainAtMost(n *msg.Node, records int) input {
	return func(w *world) []msg.Message {
		a := new(msg.Attempt)
		a.Init(w.address)
		a.Drain.Link, a.Drain.Allowance = n.Link(w.kind.Gets), driver.Size{Bytes: records * recordBytes, Records: records}
		w.attempts = append(w.attempts, a)
		return []msg.Message{&a.Drain}
	}
}

// These inputs play the connection's part in an attempt.

func beginEncoding(attempt int) input {
	return change(func(w *world) { w.attempts[attempt-1].BeginEncoding() })
}

func write(attempt int) input {
	return func(w *world) []msg.Message {
		a := w.attempts[attempt-1]
		a.BeginEncoding()
		if awaited := a.EndEncoding(true); awaited {
			return []msg.Message{msg.Encoded{Attempt: a}}
		}
		return nil
	}
}

func giveBack(attempt int) input {
	return func(w *world) []msg.Message {
		w.attempts[attempt-1].Recall()
		return []msg.Message{msg.Returned{Attempt: w.attempts[attempt-1]}}
	}
}

func verdict(attempt int, v msg.Verdict) input {
	return together(write(attempt), func(w *world) []msg.Message {
		a := w.attempts[attempt-1]
		a.Verdict, a.Verdict.Attempt = v, a
		return []msg.Message{&a.Verdict}
	})
}

var (
	errServer = errors.New("the server's reason")

	stored     = msg.Verdict{Verdict: driver.Stored(0)}
	unanswered = msg.Verdict{Verdict: driver.Doubtful(driver.Retry, errServer), Unanswered: true}
	diskFull   = signalling(refused(driver.Retry), messages.Signal{Reason: messages.ReasonDisk})
)

func refused(action driver.Action) msg.Verdict {
	return msg.Verdict{Verdict: driver.Refused(action, errServer)}
}

func signalling(v msg.Verdict, signal messages.Signal) msg.Verdict {
	v.Signal = signal
	return v
}

func showing(evidence driver.Evidence, hint string) msg.Verdict {
	v := refused(driver.Fail)
	v.Evidence, v.Hint.ID = evidence, hint
	return v
}
