package dispatch_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/actors/internal/dispatch"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
)

// These tests are the dispatcher's specification. Package coretest says how to read them.

var (
	// warm leaves an idle connection to n1 that has carried an answer.
	warm = steps{
		at(0, wakeup("a", "n1"), "conn1: Dial"),
		at(0, connected(1), "a: Drain"),
		at(0, offer("a"), "conn1: Request [a]"),
		at(0, answer(stored)),
	}
	// inFlight adds a request from bucket a that has no answer yet.
	inFlight = slices.Concat(warm, steps{
		at(0, wakeup("a", "n1"), "a: Drain"),
		at(0, offer("a"), "conn1: Request [a]"),
	})

	nodeDiskFull = rejected(messages.ReasonDisk, messages.ScopeNode)
)

func TestTiming(t *testing.T) {
	run(t, nil, warm, rules{
		"a bucket is drained when its linger is over": {
			at(0, wakeup("a", "n1", due(5*ms))),
			at(5*ms, timer, "a: Drain"),
		},
		"a later Wakeup can move the time forward": {
			at(0, wakeup("a", "n1", eligible(second))),
			at(1*ms, wakeup("a", "n1", eligible(7*ms))),
			at(7*ms, timer, "a: Drain"),
		},
		"an alarm is sent once": {
			at(0, wakeup("a", "n1", idle, alarm(10*ms))),
			at(10*ms, timer, "a: AlarmDue"),
			at(20*ms, send(msg.Tick{})),
		},
		"Flush ends the linger of its epoch, even for a bucket that reports later": {
			at(0, wakeup("a", "n1", due(5*ms))),
			at(1*ms, send(msg.Flush{Epoch: 1}), "a: Drain"),
			at(1*ms, offer("a"), "conn1: Request [a]"),
			at(2*ms, wakeup("b", "n1", due(5*ms)), "b: Drain"),
		},
		"Flush leaves later epochs to linger": {
			at(0, together(wakeup("a", "n1", due(5*ms), epoch(2)), send(msg.Flush{Epoch: 1}))),
			at(5*ms, timer, "a: Drain"),
		},
		"Flush respects a bucket's hold": {
			at(0, together(wakeup("a", "n1", eligible(second)), send(msg.Flush{Epoch: 1}))),
			at(1*second, timer, "a: Drain"),
		},
		"a lack of memory ends the linger of the records accepted so far": {
			at(0, wakeup("a", "n1", due(5*ms))),
			at(1*ms, send(msg.MemoryLow{}), "a: Drain"),
			at(1*ms, offer("a"), "conn1: Request [a]"),
			at(2*ms, wakeup("b", "n1", due(7*ms))),
		},
		"a stopped bucket is forgotten": {
			at(0, wakeup("a", "n1", due(5*ms), alarm(10*ms))),
			at(1*ms, stopped("a")),
			at(1*second, timer),
		},
	})
}

func TestRequests(t *testing.T) {
	run(t, nil, warm, rules{
		"lingering buckets share the request of a due one, which waits for every Offer": {
			at(0, wakeup("a", "n1", due(5*ms))),
			at(1*ms, wakeup("b", "n1"), "a: Drain", "b: Drain"),
			at(1*ms, offer("b")),
			at(1*ms, offer("a"), "conn1: Request [a b]"),
		},
		"each lane gets a request of its own": {
			at(0, wakeup("a b c", "n1"), "a: Drain", "b: Drain", "c: Drain"),
			at(0, together(offer("a c"), offer("b", otherLane)), "conn1: Request [a c]", "conn1: Request [b]"),
		},
		"buckets that do not fit go into the next request": {
			at(0, wakeup("a b c d", "n1"), "a: Drain", "b: Drain", "c: Drain"),
			at(0, offer("a b c"), "conn1: Request [a b c]", "d: Drain"),
		},
		"a bucket that declines or stops does not hold up the others": {
			at(0, wakeup("a b c", "n1"), "a: Drain", "b: Drain", "c: Drain"),
			at(0, together(offer("a"), offer("b", nothing), stopped("c")), "conn1: Request [a]"),
		},
		"a request that was too large halves the later ones": {
			at(0, wakeup("a b", "n1"), "a: Drain", "b: Drain"),
			at(0, offer("a b"), "conn1: Request [a b]"),
			at(0, together(answer(rejected(messages.ReasonNone, messages.ScopeBucket), tooLarge), wakeup("a b", "n1")), "a: Drain"),
		},
	})
	run(t, nil, inFlight, rules{
		"a full window waits for an answer": {
			at(0, wakeup("b", "n1"), "b: Drain"),
			at(0, offer("b"), "conn1: Request [b]"),
			at(0, wakeup("c", "n1")),
			at(1*ms, answer(stored), "c: Drain"),
		},
	})
	run(t, func(c *dispatch.Config) { c.Settings.RequestsPerSecond = 10 }, warm, rules{
		"a request waits for its permit": {
			at(0, wakeup("a", "n1")),
			at(100*ms, timer, "a: Drain"),
		},
	})
}

func TestDialling(t *testing.T) {
	run(t, nil, steps{at(0, wakeup("a", "n1", due(5*ms)), "conn1: Dial")}, rules{
		"the dial starts while the bucket lingers": {
			at(1*ms, connected(1)),
			at(5*ms, timer, "a: Drain"),
		},
		"a new connection carries one request until it has had an answer": {
			at(5*ms, connected(1), "a: Drain"),
			at(5*ms, together(offer("a"), wakeup("b", "n1")), "conn1: Request [a]"),
			at(6*ms, answer(stored), "b: Drain"),
		},
		"only a refused dial is evidence for the locator, and failed dials back off": {
			at(0, disconnected(1, errReset), "conn1: Disconnect (reset)", "locator: NodeUnreachable n1 refused=false", "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(100*ms, timer, "conn2: Dial"),
			at(100*ms, disconnected(2, syscall.ECONNREFUSED), "conn2: Disconnect (connection refused)", "locator: NodeUnreachable n1 refused=true"),
			at(300*ms, timer, "conn3: Dial"),
		},
		"news of a former connection is ignored": {
			at(0, disconnected(1, errReset), "conn1: Disconnect (reset)", "locator: NodeUnreachable n1 refused=false", "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(100*ms, timer, "conn2: Dial"),
			at(100*ms, together(connected(1), disconnected(1, errReset))),
			at(100*ms, connected(2), "a: Drain"),
		},
	})
}

func TestConnections(t *testing.T) {
	run(t, nil, warm, rules{
		"a server may close an idle connection without being held": {
			at(0, disconnected(1, errReset), "conn1: Disconnect (reset)"),
			at(0, wakeup("a", "n1"), "conn2: Dial"),
		},
		"a batch that is offered after the connection has ended is returned": {
			at(0, wakeup("a", "n1"), "a: Drain"),
			at(0, disconnected(1, errReset), "conn1: Disconnect (reset)"),
			at(0, offer("a"), "a: Returned"),
		},
		"a connection that has been idle for 30 s is replaced before use": {
			at(30*second, wakeup("a", "n1"), "conn1: Disconnect (the connection is idle)", "conn2: Dial"),
		},
		"a connection that nobody uses is closed": {
			at(5*time.Minute, timer, "conn1: Disconnect (the connection is idle)"),
		},
	})
	run(t, nil, inFlight, rules{
		"a node that owes an answer for a second counts as sick until it answers": {
			at(1*second, timer, "ledger: LinkHealth n1 sick=true", "log: node is silent"),
			at(2*second, answer(stored), "ledger: LinkHealth n1 sick=false"),
		},
		"a timeout closes the connection, and is no evidence for the locator": {
			at(1*second, timer, "ledger: LinkHealth n1 sick=true", "log: node is silent"),
			at(30*second, timer, "conn1: Disconnect (no answer within the request timeout of 30s)", "locator: NodeUnreachable n1 refused=false"),
		},
		"a connection that ends with a request in flight holds the node": {
			at(0, disconnected(1, errReset), "conn1: Disconnect (reset)", "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, wakeup("a", "n1")),
			at(100*ms, timer, "conn2: Dial"),
		},
	})
}

func TestHolds(t *testing.T) {
	run(t, nil, inFlight, rules{
		"after a node's hold one batch probes, and each success lets one more go": {
			at(0, answer(nodeDiskFull), "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, wakeup("a b c d", "n1")),
			at(1*second, timer, "a: Drain"),
			at(1*second, offer("a"), "conn1: Request [a]"),
			at(1*second, answer(stored), "b: Drain", "c: Drain", "ledger: LinkHealth n1 sick=false"),
		},
		"a node's hold delays no other node": {
			at(0, answer(nodeDiskFull), "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, wakeup("b", "n2"), "conn2: Dial"),
			at(0, connected(2), "b: Drain"),
		},
		"a node keeps its hold at a new address": {
			at(0, answer(nodeDiskFull), "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, wakeup("a", "n1@new"), "ledger: LinkHealth n1@new sick=true"),
			at(999*ms, timer),
		},
		"a rejection takes back the batches that wait to be encoded": {
			at(0, wakeup("b", "n1"), "b: Drain"),
			at(0, offer("b"), "conn1: Request [b]"),
			at(0, answer(nodeDiskFull), "b: Returned", "log: holding back", "ledger: LinkHealth n1 sick=true"),
		},
		"a batch that is offered after a hold has begun is returned": {
			at(0, wakeup("b", "n1"), "b: Drain"),
			at(0, answer(nodeDiskFull), "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, offer("b"), "b: Returned"),
		},
		"a table's hold parks its buckets and tells them so, while other tables go on": {
			at(0, answer(rejected(messages.ReasonBusy, messages.ScopeTable)), "log: holding back"),
			at(0, wakeup("b x", "n1"), "b: TableHeld true", "x: Drain"),
			at(0, offer("x"), "conn1: Request [x]"),
			at(100*ms, timer, "b: TableHeld false", "b: Drain"),
		},
		"buckets that were rejected for one reason take turns to probe, while others go on": {
			at(0, answer(rejected(messages.ReasonDisk, messages.ScopeBucket)), "log: holding back"),
			at(0, together(wakeup("a b", "n1", probesDisk), wakeup("c", "n1")), "c: Drain"),
			at(0, offer("c"), "conn1: Request [c]"),
			at(0, answer(stored)),
			at(1*second, timer, "a: Drain"),
			at(1*second, offer("a"), "conn1: Request [a]"),
			at(1*second, together(answer(rejected(messages.ReasonDisk, messages.ScopeBucket)), wakeup("a", "n1", probesDisk, eligible(3*second)))),
			at(3*second, timer, "b: Drain"),
		},
	})
	run(t, func(c *dispatch.Config) { c.Settings.MaxRetries = 0 }, inFlight, rules{
		"a batch that will not be retried installs no hold": {
			at(0, together(answer(nodeDiskFull), wakeup("b", "n1")), "b: Drain"),
		},
	})
}

func TestEmptyProbes(t *testing.T) {
	held := slices.Concat(inFlight, steps{
		at(0, together(answer(nodeDiskFull), wakeup("a", "n1")), "log: holding back", "ledger: LinkHealth n1 sick=true"),
	})
	run(t, func(c *dispatch.Config) { c.Limits.EmptyProbe = true }, held, rules{
		"a request without records probes a full disk, and its failure doubles the hold": {
			at(1*second, timer, "conn1: Request probe"),
			at(1*second, answer(nodeDiskFull)),
			at(3*second, timer, "conn1: Request probe"),
			at(3*second, answer(stored), "a: Drain", "ledger: LinkHealth n1 sick=false"),
		},
	})
	run(t, func(c *dispatch.Config) { c.Limits.EmptyProbe, c.Settings.QuickProbe = true, 100*ms }, held, rules{
		"a quick probe repeats during the hold, and its success ends it": {
			at(100*ms, timer, "conn1: Request probe"),
			at(100*ms, answer(nodeDiskFull)),
			at(200*ms, timer, "conn1: Request probe"),
			at(200*ms, answer(stored), "a: Drain", "ledger: LinkHealth n1 sick=false"),
		},
	})
}

func TestQuotas(t *testing.T) {
	run(t, nil, warm, rules{
		"nothing goes to a node during its throttle time, and the longer one stays": {
			at(0, together(throttled(2*second), throttled(second), wakeup("a", "n1")), "ledger: LinkHealth n1 sick=true", "log: holding back"),
			at(2*second, timer, "a: Drain", "ledger: LinkHealth n1 sick=false"),
		},
		"a throttle time does not make the connection stale": {
			at(0, together(throttled(time.Minute), wakeup("a", "n1")), "ledger: LinkHealth n1 sick=true", "log: holding back"),
			at(time.Minute, timer, "a: Drain", "ledger: LinkHealth n1 sick=false"),
		},
	})
	run(t, nil, inFlight, rules{
		"a throttle time does not count against a request in flight": {
			at(0, throttled(time.Minute), "ledger: LinkHealth n1 sick=true", "log: holding back"),
			at(time.Minute, timer, "ledger: LinkHealth n1 sick=false"),
			at(time.Minute, answer(stored)),
		},
	})
	run(t, nil, nil, rules{
		"a throttle time from a lookup delays even the first dial": {
			at(0, throttled(second)),
			at(0, wakeup("a", "n1"), "ledger: LinkHealth n1 sick=true", "log: holding back"),
			at(1*second, timer, "conn1: Dial", "ledger: LinkHealth n1 sick=false"),
		},
	})
}

func TestPanics(t *testing.T) {
	run(t, nil, inFlight, rules{
		"a panic closes the connections, and has the buckets state their needs again": {
			at(0, wakeup("b", "n1"), "b: Drain"),
			at(0, panicOn(send(msg.Tick{})), "conn1: Disconnect (panic)", "everyone: ResyncWakeup"),
			at(0, together(offer("b"), answer(stored))),
			at(0, wakeup("b", "n1"), "conn2: Dial"),
			at(0, connected(2), "b: Drain"),
		},
		"a hold outlasts a panic": {
			at(0, answer(nodeDiskFull), "log: holding back", "ledger: LinkHealth n1 sick=true"),
			at(0, panicOn(send(msg.Tick{})), "conn1: Disconnect (panic)", "ledger: LinkHealth n1 sick=false", "everyone: ResyncWakeup"),
			at(0, wakeup("a", "n1"), "ledger: LinkHealth n1 sick=true"),
			at(1*second, timer, "conn2: Dial"),
		},
		"a Flush that caused a panic is not lost": {
			at(0, panicOn(send(msg.Flush{Epoch: 1})), "conn1: Disconnect (panic)", "everyone: ResyncWakeup"),
			at(0, wakeup("b", "n1", due(5*ms)), "conn2: Dial"),
			at(0, connected(2), "b: Drain"),
		},
		"a throttle time that caused a panic is not lost": {
			at(0, panicOn(throttled(second)), "conn1: Disconnect (panic)", "everyone: ResyncWakeup"),
			at(0, wakeup("b", "n1"), "ledger: LinkHealth n1 sick=true", "log: holding back"),
		},
	})
}
