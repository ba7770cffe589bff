package dispatch_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/actors/internal/dispatch"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/coretest"
	"github.com/sluice/sluice/throttle"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

type (
	input = coretest.Input[*world]
	steps = []coretest.Step[*world]
	rules = map[string]steps
)

var (
	at, send          = coretest.At[*world], coretest.Send[*world]
	together, panicOn = coretest.Together[*world], coretest.PanicOn[*world]
	timer             = send()

	// batchSize is the size of every batch. Three of them fill a request.
	batchSize = driver.Size{Bytes: 10, Records: 1}
)

// run tests a dispatcher with the default settings, which configure may change.
// A connection takes two requests at a time. Bucket x is of the table "others", and the rest are of "orders".
func run(t *testing.T, configure func(*dispatch.Config), given steps, cases rules) {
	coretest.Run(t, func(trace *coretest.Trace) *world {
		w := &world{Trace: trace, nodes: map[string]*msg.Node{}, buckets: map[string]*msg.Bucket{}, drained: map[*msg.Bucket]*msg.Attempt{}}
		s := settings.Default()
		config := dispatch.Config{
			Settings: &s, Limits: driver.Limits{Requests: 2, RequestBytes: 3 * batchSize.Bytes},
			Policies: &throttle.Config{Disk: s.DiskBackoff, Probes: s.Probes}, Jitter: coretest.Jitter, Counters: new(status.Counters),
			Locator: coretest.Name("locator"), Ledger: coretest.Name("ledger"), Everyone: coretest.Name("everyone"),
			NewConnection: func(l *msg.Link) msg.Address {
				w.dialled = append(w.dialled, l)
				return connection(len(w.dialled))
			},
		}
		if configure != nil {
			configure(&config)
		}
		w.Core = dispatch.New(config)
		return w
	}, given, cases)
}

// A world is a dispatcher, and what its buckets and connections remember.
type world struct {
	msg.Core
	*coretest.Trace
	nodes   map[string]*msg.Node
	buckets map[string]*msg.Bucket
	// drained has each bucket's last attempt.
	drained map[*msg.Bucket]*msg.Attempt
	// dialled has the link of each connection. The inputs number them from 1.
	dialled []*msg.Link
	// requests is those that have not been answered, oldest first.
	requests []*msg.Request
}

func connection(n int) msg.Address { return coretest.Name(fmt.Sprint("conn", n)) }

// link returns the link for writes to a node. "n1@new" is n1 at another address.
func (w *world) link(name string) *msg.Link {
	if w.nodes[name] == nil {
		id, _, _ := strings.Cut(name, "@")
		w.nodes[name] = msg.NewNode(driver.Node{ID: id, Addr: name})
	}
	return &w.nodes[name].Writes
}

type emptyInbox struct{}

func (emptyInbox) Size() driver.Size { return driver.Size{} }

func (w *world) bucket(name string) *msg.Bucket {
	if w.buckets[name] == nil {
		origin := &msg.Origin{TableName: "orders"}
		if name == "x" {
			origin.TableName = "others"
		}
		w.buckets[name] = &msg.Bucket{Address: coretest.Name(name), Info: &msg.BucketInfo{Origin: origin}, Inbox: emptyInbox{}}
	}
	return w.buckets[name]
}

func (w *world) Observe(m msg.Message) string {
	switch m := m.(type) {
	case *msg.Drain:
		w.drained[m.Attempt.Bucket] = m.Attempt
	case *msg.Request:
		w.requests = append(w.requests, m)
		if m.Probe != nil {
			return "probe"
		}
		var buckets []msg.Address
		for _, a := range m.Attempts {
			buckets = append(buckets, a.Bucket.Address)
		}
		return fmt.Sprint(buckets)
	case msg.Disconnect:
		return fmt.Sprintf("(%v)", m.Cause)
	case msg.TableHeld:
		return fmt.Sprint(m.Held)
	case msg.LinkHealth:
		return fmt.Sprintf("%s sick=%v", m.Link.Node.Addr, m.Sick)
	case msg.NodeUnreachable:
		return fmt.Sprintf("%s refused=%v", m.Node.Addr, m.Refused)
	}
	return ""
}

// forEach returns an input with a message from each of the buckets, whose names are separated by spaces.
func forEach(buckets string, message func(*world, *msg.Bucket) msg.Message) input {
	return func(w *world) (messages []msg.Message) {
		for name := range strings.FieldsSeq(buckets) {
			messages = append(messages, message(w, w.bucket(name)))
		}
		return messages
	}
}

// wakeup says that the buckets have a batch for the node. It is due at once, unless an option says otherwise.
func wakeup(buckets, node string, options ...func(*msg.Wakeup)) input {
	return forEach(buckets, func(w *world, b *msg.Bucket) msg.Message {
		m := msg.Wakeup{Bucket: b, Alarm: mono.Never, Link: w.link(node), Epoch: 1, Queued: batchSize, Limit: batchSize}
		for _, option := range options {
			option(&m)
		}
		return m
	})
}

func idle(m *msg.Wakeup)       { m.Link = nil }
func probesDisk(m *msg.Wakeup) { m.ProbeGroup = messages.ReasonDisk }

func epoch(n int64) func(*msg.Wakeup) { return func(m *msg.Wakeup) { m.Epoch = n } }

func due(d time.Duration) func(*msg.Wakeup) { return func(m *msg.Wakeup) { m.Due = coretest.Time(d) } }

func alarm(d time.Duration) func(*msg.Wakeup) {
	return func(m *msg.Wakeup) { m.Alarm = coretest.Time(d) }
}

func eligible(d time.Duration) func(*msg.Wakeup) {
	return func(m *msg.Wakeup) { m.Eligible, m.Due = coretest.Time(d), coretest.Time(d) }
}

type table struct{ driver.Table }

// offer answers the last Drain of each bucket with a batch, and leaves the bucket idle.
func offer(buckets string, options ...func(*msg.Offer)) input {
	return forEach(buckets, func(w *world, b *msg.Bucket) msg.Message {
		m := &w.drained[b].Offer
		m.Records, m.Size, m.Batch.Table, m.Next = new(batching.Batch), batchSize, table{}, msg.Wakeup{Bucket: b, Alarm: mono.Never}
		for _, option := range options {
			option(m)
		}
		return m
	})
}

func nothing(m *msg.Offer)   { m.Records = nil }
func otherLane(m *msg.Offer) { m.Batch.Lane = "other" }

func stopped(buckets string) input {
	return forEach(buckets, func(_ *world, b *msg.Bucket) msg.Message { return msg.Stopped{Bucket: b} })
}

func connected(n int) input {
	return func(w *world) []msg.Message {
		return []msg.Message{msg.Connected{Link: w.dialled[n-1], Conn: connection(n)}}
	}
}

func disconnected(n int, cause error) input {
	return func(w *world) []msg.Message {
		return []msg.Message{msg.Disconnected{Link: w.dialled[n-1], Conn: connection(n), Cause: cause}}
	}
}

// throttled says that n1 has announced a throttle time.
func throttled(wait time.Duration) input {
	return func(w *world) []msg.Message {
		return []msg.Message{msg.Throttled{NodeID: "n1", Wait: wait, Until: w.Now.Add(wait)}}
	}
}

// answer has n1 answer the oldest request, with the same verdict for each batch.
func answer(v driver.Verdict, options ...func(*msg.Answered)) input {
	return func(w *world) []msg.Message {
		m := msg.Answered{Link: w.link("n1"), Request: w.requests[0], Written: true}
		w.requests = w.requests[1:]
		if m.Request.Probe != nil {
			m.ProbeVerdict = &v
		}
		for _, a := range m.Request.Attempts {
			a.BeginEncoding()
			a.EndEncoding(true)
			a.Verdict.Verdict = v
		}
		for _, option := range options {
			option(&m)
		}
		return []msg.Message{m}
	}
}

func tooLarge(m *msg.Answered) { m.TooLarge = true }

var (
	errReset = errors.New("reset")
	stored   = driver.Stored(0)
)

func rejected(reason messages.Reason, scope messages.Scope) driver.Verdict {
	v := driver.Refused(driver.Retry, errors.New("the server's reason"))
	v.Signal = messages.Signal{Reason: reason, Scope: scope}
	return v
}
