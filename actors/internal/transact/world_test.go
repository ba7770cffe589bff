package transact_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/actors/internal/transact"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/coretest"
)

const ms = time.Millisecond

type (
	input = coretest.Input[*world]
	steps = []coretest.Step[*world]
	rules = map[string]steps
)

var (
	at       = coretest.At[*world]
	send     = coretest.Send[*world]
	together = coretest.Together[*world]
)

// A world is a coordinator, with fake calls and buckets. A batch holds three records, and a transaction may last a minute.
type world struct {
	*transact.Coordinator
	trace   *coretest.Trace
	calls   map[string]*call
	buckets map[string]*bucket
	// epoch is that of the last identity that the server gave out.
	epoch int16
}

func run(t *testing.T, given steps, cases rules, changes ...func(*transact.Config)) {
	coretest.Run(t, func(trace *coretest.Trace) *world {
		w := &world{trace: trace, calls: map[string]*call{}, buckets: map[string]*bucket{}}
		ended := false
		config := transact.Config{
			Linger: 5 * ms, MaxAge: time.Minute, MaxRetries: math.MaxInt, MaxBytes: 100, Jitter: coretest.Jitter, Counters: new(status.Counters),
			Transactor: coretest.Name("server"), Locator: coretest.Name("locator"),
			Health:  func(d msg.Destination) msg.Health { return d.(*bucket).Health },
			Emptied: func() { trace.Note("emptied") },
			Ended: func() {
				if !ended {
					trace.Note("ended")
				}
				ended = true
			},
		}
		for _, change := range changes {
			change(&config)
		}
		w.Coordinator = transact.New(config, w.identity())
		return w
	}, given, cases)
}

func (w *world) identity() driver.Identity {
	return driver.Identity{ID: 7, Epoch: w.epoch, Valid: true}
}

func (w *world) Observe(m msg.Message) string {
	switch m := m.(type) {
	case msg.InitProducer:
		return fmt.Sprint("epoch=", m.Current.Epoch)
	case msg.BeginTransaction:
		return fmt.Sprint("epoch=", m.ID.Epoch, " ", m.Buckets, strings.Repeat(" offset", len(m.Offsets)))
	case msg.EndTransaction:
		return map[bool]string{true: "commit", false: "abort"}[m.Commit]
	case msg.Suspect:
		return fmt.Sprint(m.Destination)
	}
	return ""
}

type bucket struct {
	msg.Destination
	msg.Health
	name string
}

func (b *bucket) String() string { return b.name }

func (b *bucket) Info() *msg.BucketInfo {
	return &msg.BucketInfo{Origin: &msg.Origin{Traits: driver.Traits{BatchBytes: 3}}}
}

func (w *world) bucket(name string) *bucket {
	if w.buckets[name] == nil {
		location := &msg.Location{Node: new(msg.Node), Handle: coretest.Name(name)}
		w.buckets[name] = &bucket{name: name, Health: msg.Health{Location: location}}
	}
	return w.buckets[name]
}

type source struct{ _ byte }

func (*source) Wants(int64) bool { return true }

var stream = new(source)

type call struct {
	*world
	name           string
	info           msg.CallInfo
	routes         []msg.CallRoute
	transaction    *driver.Identity
	unwanted, sent bool
	unrouted       bool
}

func (c *call) Info() *msg.CallInfo { return &c.info }
func (c *call) Wanted() bool        { return !c.unwanted }
func (c *call) Sent() bool          { return c.sent }
func (c *call) Route()              { c.trace.Note("%s: route", c.name) }
func (c *call) Release()            {}

func (c *call) Withdraw() {
	if c.transaction != nil {
		c.trace.Note("%s: withdraw", c.name)
	}
	c.transaction, c.sent = nil, false
}

func (c *call) Write(transaction *driver.Identity, _ []msg.CallRoute) {
	c.transaction = transaction
	c.trace.Note("%s: write", c.name)
}

func (c *call) Resolve(_ []msg.CallRoute, err *messages.Error) {
	if err == nil {
		c.trace.Note("%s: applied", c.name)
	} else {
		c.trace.Note("%s: %v: %.24v", c.name, err.Outcome, err.Cause)
	}
}

// accept is a Do of one record for each of the buckets.
func accept(name, buckets string, changes ...func(*call)) input {
	return func(w *world) []msg.Message {
		c := &call{world: w, name: name, info: msg.CallInfo{Source: new(source), Urgent: true, Deadline: mono.Never, Tables: []string{"t"}}}
		for i, b := range strings.Fields(buckets) {
			c.routes = append(c.routes, msg.CallRoute{Index: i, Destination: w.bucket(b), Bytes: 1})
		}
		for _, change := range changes {
			change(c)
		}
		w.calls[name] = c
		if c.unrouted {
			return []msg.Message{msg.CallAccepted{Call: c}}
		}
		return []msg.Message{msg.CallAccepted{Call: c, Routes: c.routes}}
	}
}

func lingering(c *call) { c.info.Urgent = false }
func fromSend(c *call)  { c.info.Source = nil }
func streamed(c *call)  { c.info.Source = stream }
func ordered(c *call)   { c.info.Source, c.info.Ordered = stream, true }
func unrouted(c *call)  { c.unrouted = true }
func offset(c *call)    { c.info.Offsets = []msg.CallOffset{{Index: len(c.routes)}} }

func deadline(d time.Duration) func(*call) {
	return func(c *call) { c.info.Deadline = coretest.Time(d) }
}

// each returns the input of one message for each of the named calls.
func each(names string, message func(*call) msg.Message) input {
	return func(w *world) (all []msg.Message) {
		for _, name := range strings.Fields(names) {
			if m := message(w.calls[name]); m != nil {
				all = append(all, m)
			}
		}
		return all
	}
}

func routed(names string) input {
	return each(names, func(c *call) msg.Message { return msg.CallRouted{Call: c, Routes: c.routes} })
}

func inFlight(names string) input {
	return each(names, func(c *call) msg.Message { c.sent = true; return nil })
}

func stored(names string) input {
	return each(names, func(c *call) msg.Message {
		c.sent = true
		return msg.CallWritten{Call: c, Transaction: c.transaction}
	})
}

var errRefused = errors.New("refused")

func failed(names string, temporary bool) input {
	return each(names, func(c *call) msg.Message {
		failure := msg.CallFailure{CallRoute: c.routes[0], Err: &messages.Error{Cause: errRefused, Temporary: temporary, Attempts: 1}}
		return msg.CallWritten{Call: c, Transaction: c.transaction, Failures: []msg.CallFailure{failure}}
	})
}

func cancel(names string) input {
	return each(names, func(c *call) msg.Message { c.unwanted = true; return msg.CallCancelled{Call: c} })
}

// ok is an answer that leaves the identity as it is, and bumped one that raises its epoch.
func ok(w *world) []msg.Message { return []msg.Message{msg.TransactorDone{ID: w.identity()}} }

func bumped(w *world) []msg.Message {
	w.epoch++
	return ok(w)
}

func fails(err error) input { return send(msg.TransactorDone{Err: err}) }

func faults(f driver.Faults) input { return send(msg.TransactorDone{Faults: f}) }

func health(name string, change func(*msg.Health)) input {
	return func(w *world) []msg.Message {
		change(&w.bucket(name).Health)
		return nil
	}
}

func held(name string, until time.Duration) input {
	return health(name, func(h *msg.Health) { h.HeldUntil = coretest.Time(until) })
}
