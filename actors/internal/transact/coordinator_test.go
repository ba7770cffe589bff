package transact_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/actors/internal/transact"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/coretest"
)

// These tests are the coordinator's specification. Package coretest says how to read them. Calls are a, b and c, and buckets x, y and z.

const (
	commit = "server: EndTransaction commit"
	abort  = "server: EndTransaction abort"
	warned = "log: a request to the transaction coordinator failed"
	fenced = "log: the client has been fenced"
)

var (
	// beginning has asked to begin a transaction of a for x, and b for y. writing has had them written, and committing stored.
	beginning  = steps{at(0, together(accept("a", "x"), accept("b", "y")), "server: BeginTransaction epoch=0 [x y]")}
	writing    = slices.Concat(beginning, steps{at(0, ok, "a: write", "b: write", "x: RecordsAdded", "y: RecordsAdded")})
	committing = slices.Concat(writing, steps{at(0, stored("a b"), commit)})
)

func TestChoosingCalls(t *testing.T) {
	run(t, nil, rules{
		"plain records linger from the arrival of the first": {
			at(0, accept("a", "x", lingering)),
			at(1*ms, accept("b", "y", lingering)),
			at(5*ms, send(), "server: BeginTransaction epoch=0 [x y]"),
		},
		"Flush ends the linger": {
			at(0, accept("a", "x", lingering)),
			at(1*ms, send(msg.Flush{}), "server: BeginTransaction epoch=0 [x]"),
		},
		"a transaction takes one batch for each bucket, and no call passes one that does not fit": {
			at(0, together(accept("a", "x x"), accept("b", "x x"), accept("c", "y")), "server: BeginTransaction epoch=0 [x]"),
		},
		"a call for a held bucket waits outside, and other callers pass it": {
			at(0, together(held("x", time.Second), accept("a", "x y"))),
			at(1*ms, accept("b", "y"), "server: BeginTransaction epoch=0 [y]"),
		},
		"it goes when the hold ends": {
			at(0, together(held("x", 250*ms), accept("a", "x"))),
			at(250*ms, send(), "server: BeginTransaction epoch=0 [x]"),
		},
		"later calls of its stream stay behind it only where they share a bucket": {
			at(0, together(held("x", time.Second), accept("a", "x y", streamed), accept("b", "y", streamed))),
			at(1*ms, accept("c", "z", streamed), "server: BeginTransaction epoch=0 [z]"),
		},
		"in an ordered stream they all stay behind it": {
			at(0, together(held("x", 250*ms), accept("a", "x", ordered), accept("b", "z", ordered))),
			at(250*ms, send(), "server: BeginTransaction epoch=0 [x z]"),
		},
		"nobody passes a record from Send whose table is being looked up": {
			at(0, together(accept("a", "x", fromSend, unrouted), accept("b", "y")), "a: route"),
			at(9*ms, routed("a"), "server: BeginTransaction epoch=0 [x y]"),
		},
		"a call whose bucket was replaced is routed again": {
			at(0, together(health("x", func(h *msg.Health) { h.Retired = true }), accept("a", "x")), "a: route"),
		},
		"no later call of its stream passes it by way of the new bucket": {
			at(0, together(held("x", time.Second), accept("a", "x", streamed))),
			at(1*ms, together(health("x", func(h *msg.Health) { h.Retired = true }), accept("b", "y", streamed)), "a: route"),
		},
		"a call whose bucket has no node asks for lookups, and fails if the table is gone": {
			at(0, together(health("x", func(h *msg.Health) { h.Location.Node = nil }), accept("a", "x")), "locator: Suspect x"),
			at(1*ms, health("x", func(h *msg.Health) {
				h.Location.Refusal = msg.Refusal{Err: messages.ErrNoSuchTable, Until: coretest.Time(time.Second)}
			})),
			at(100*ms, send(), "a: not applied: no such table"),
		},
		"a waiting call expires on time, and frees those behind it": {
			at(0, together(accept("a", "x", fromSend, unrouted, deadline(30*ms)), accept("b", "x")), "a: route"),
			at(30*ms, send(), "a: not applied: context deadline exceede"),
			at(130*ms, send(), "server: BeginTransaction epoch=0 [x]"),
		},
	})
}

func TestBeginning(t *testing.T) {
	run(t, beginning, rules{
		"the request is repeated within milliseconds while the last transaction is ending": {
			at(0, fails(driver.ErrStillEnding)),
			at(2*ms, send(), "server: BeginTransaction epoch=0 [x y]"),
		},
		"after another error it backs off": {
			at(0, fails(io.EOF), warned),
			at(100*ms, send(), "server: BeginTransaction epoch=0 [x y]"),
			at(100*ms, fails(io.EOF)),
			at(300*ms, send(), "server: BeginTransaction epoch=0 [x y]"),
		},
		"it waits out a quota": {
			at(0, fails(&driver.MutedError{Wait: 3 * time.Second})),
			at(3*time.Second, send(), "server: BeginTransaction epoch=0 [x y]"),
		},
		"a cancelled call leaves without an abort": {
			at(0, cancel("a"), "a: not applied: context canceled"),
			at(0, ok, "b: write", "x: RecordsAdded", "y: RecordsAdded"),
			at(0, stored("b"), commit),
		},
		"a bucket that is refused fails its call alone": {
			at(0, faults(driver.Faults{Buckets: []error{driver.Permanent(errRefused), nil}}), "a: not applied: refused", abort),
			at(0, bumped, "server: BeginTransaction epoch=1 [y]"),
		},
		"a permanent error fails every call": {
			at(0, fails(driver.Permanent(errRefused)), "a: not applied: refused", "b: not applied: refused", warned),
			at(100*ms, send(), abort),
		},
	})
}

func TestOffsets(t *testing.T) {
	given := steps{at(0, together(accept("a", "x", offset), accept("b", "y", offset)), "server: BeginTransaction epoch=0 [x y] offset offset")}
	run(t, given, rules{
		"a stale generation fails its call alone": {
			at(0, faults(driver.Faults{Offsets: []error{nil, driver.Permanent(errRefused)}}), "b: not applied: refused", abort),
			at(0, bumped, "server: BeginTransaction epoch=1 [x] offset"),
		},
		"a cancelled call aborts the transaction that may have its offsets": {
			at(0, cancel("a"), "a: not applied: context canceled"),
			at(0, ok, abort),
		},
	})
}

func TestWriting(t *testing.T) {
	run(t, writing, rules{
		"the commit waits for every call": {
			at(1*ms, stored("a")),
			at(2*ms, stored("b"), commit),
		},
		"after a bad record the others go again, without newer calls": {
			at(0, together(accept("c", "z"), failed("a", false)), "a: not applied: refused"),
			at(0, stored("b"), abort),
			at(0, bumped, "server: BeginTransaction epoch=1 [y]"),
			at(0, ok, "b: write", "y: RecordsAdded"),
			at(0, stored("b"), commit),
			at(0, bumped, "b: applied", "server: BeginTransaction epoch=2 [z]"),
		},
		"an abort that leaves the identity as it is is followed by a request for a new one": {
			at(0, together(failed("a", false), stored("b")), "a: not applied: refused", abort),
			at(0, ok, "server: InitProducer epoch=0"),
			at(0, bumped, "server: BeginTransaction epoch=1 [y]"),
		},
		"a call that is cancelled before it is wholly sent aborts the transaction": {
			at(0, together(inFlight("b"), cancel("a")), "a: not applied: context canceled", "a: withdraw", "b: withdraw", abort),
		},
		"one that is wholly sent ends unknown, and is committed with the others": {
			at(0, together(inFlight("a"), cancel("a")), "a: unknown: context canceled"),
			at(0, stored("a b"), commit),
			at(0, ok, "b: applied"),
		},
		"a brief hold is sat out": {
			at(0, held("x", 300*ms)),
			at(400*ms, stored("a b"), commit),
		},
		"a quota is sat out if it keeps no record from being sent": {
			at(0, together(inFlight("a"), health("x", func(h *msg.Health) { h.QuotaUntil, h.Silent = coretest.Time(9*time.Second), true }))),
			at(8*time.Second, stored("a b"), commit),
		},
		"otherwise the other calls go without it, and it is sat out by a lone call": {
			at(0, together(stored("b"), health("x", func(h *msg.Health) { h.QuotaUntil = coretest.Time(time.Second) }))),
			at(100*ms, send(), "a: withdraw", "locator: Suspect x", abort),
			at(100*ms, together(cancel("b"), bumped), "b: not applied: context canceled"),
			at(time.Second, send(), "server: BeginTransaction epoch=1 [x]"),
			at(time.Second, together(ok, health("x", func(h *msg.Health) { h.QuotaUntil = coretest.Time(9 * time.Second) })), "a: write", "x: RecordsAdded"),
			at(9*time.Second, stored("a"), commit),
		},
		"a long hold aborts the transaction, and a lone call probes the bucket afterwards": {
			at(0, together(stored("b"), held("x", time.Second), accept("c", "x"))),
			at(100*ms, send(), "a: withdraw", "locator: Suspect x", abort),
			at(100*ms, bumped, "server: BeginTransaction epoch=1 [y]"),
			at(100*ms, ok, "b: write", "y: RecordsAdded"),
			at(100*ms, stored("b"), commit),
			at(100*ms, ok, "b: applied"),
			at(time.Second, send(), "server: BeginTransaction epoch=1 [x]"),
			at(time.Second, ok, "a: write", "x: RecordsAdded"),
		},
		"a silent node gets half a second more, and twice that the next time": {
			at(0, together(stored("b"), cancel("b"), health("x", func(h *msg.Health) { h.Silent = true })), "b: unknown: context canceled"),
			at(600*ms, send(), "a: withdraw", "locator: Suspect x", abort),
			at(600*ms, together(bumped, health("x", func(h *msg.Health) { h.Silent = false }))),
			at(700*ms, send(), "server: BeginTransaction epoch=1 [x]"),
			at(700*ms, together(ok, health("x", func(h *msg.Health) { h.Silent = true })), "a: write", "x: RecordsAdded"),
			at(1800*ms, send(), "a: withdraw", "locator: Suspect x", abort),
		},
		"a transaction is aborted before the server would time it out": {
			at(time.Minute, send(), "a: withdraw", "b: withdraw", abort),
		},
		"Close aborts it, and waits for the answer": {
			at(0, send(msg.Abort{}), "a: withdraw", "b: withdraw", "a: not applied: client is closed", "b: not applied: client is closed", "emptied", abort),
			at(0, ok, "ended"),
		},
		"a panic fails the calls and aborts it": {
			at(0, coretest.PanicOn(stored("a")), "a: withdraw", "b: withdraw", "a: not applied: panic", "b: not applied: panic", abort),
		},
	})
}

func TestTemporaryFailures(t *testing.T) {
	given := slices.Concat(writing, steps{
		at(0, together(failed("a", true), stored("b"), cancel("b")), "locator: Suspect x", abort, "b: not applied: context canceled"),
		at(0, bumped),
		at(100*ms, send(), "server: BeginTransaction epoch=1 [x]"),
		at(100*ms, ok, "a: write", "x: RecordsAdded"),
	})
	run(t, given, rules{
		"the call goes again after a backoff": {at(100*ms, stored("a"), commit)},
		"until its retries are used up":       {at(100*ms, failed("a", true), "a: not applied: refused", "locator: Suspect x", abort)},
	}, func(c *transact.Config) { c.MaxRetries = 1 })
}

func TestAnOrderedCallInDoubt(t *testing.T) {
	run(t, nil, rules{"is not reported as aborted when an earlier one fails": {
		at(0, accept("a", "x", ordered), "server: BeginTransaction epoch=0 [x]"),
		at(0, ok, "a: write", "x: RecordsAdded"),
		at(0, stored("a"), commit),
		at(0, fails(io.EOF), warned),
		at(100*ms, send(), commit),
		at(100*ms, fails(driver.ErrMustAbort), abort),
		at(100*ms, cancel("a")),
		at(100*ms, bumped, "a: unknown: the transaction cannot g"),
	}})
}

func TestCommitting(t *testing.T) {
	unanswered := steps{at(0, fails(io.EOF), warned), at(100*ms, send(), commit)}
	run(t, committing, rules{
		"calls are applied by the answer, and those that came meanwhile share the next transaction": {
			at(0, together(accept("c", "x"), accept("d", "z"))),
			at(1*ms, bumped, "a: applied", "b: applied", "server: BeginTransaction epoch=1 [x z]"),
		},
		"an unanswered commit is repeated, and not its records, and cannot end a later transaction": slices.Concat(unanswered, steps{
			at(100*ms, ok, "a: applied", "b: applied", "server: InitProducer epoch=0"),
		}),
		"a commit that is refused is aborted, and its calls go again after a backoff": {
			at(0, fails(driver.ErrMustAbort), abort),
			at(0, fails(driver.ErrMustAbort), "server: InitProducer epoch=0"),
			at(0, bumped),
			at(100*ms, send(), "server: BeginTransaction epoch=1 [x y]"),
		},
		"but not if an earlier attempt went unanswered": slices.Concat(unanswered, steps{
			at(100*ms, fails(driver.ErrMustAbort), abort),
			at(100*ms, bumped, "a: unknown: the transaction cannot g", "b: unknown: the transaction cannot g"),
			at(time.Second, send()),
		}),
		"such calls name the fence, if the next identity shows that it was the cause": slices.Concat(unanswered, steps{
			at(100*ms, fails(driver.ErrMustAbort), abort),
			at(100*ms, fails(driver.ErrMustAbort), "server: InitProducer epoch=0"),
			at(100*ms, fails(messages.ErrFenced), "a: unknown: fenced: a newer client h", "b: unknown: fenced: a newer client h", fenced),
		}),
		"and one that is cancelled meanwhile is unknown too": slices.Concat(unanswered, steps{
			at(100*ms, fails(driver.ErrMustAbort), abort),
			at(100*ms, cancel("a"), "a: unknown: context canceled"),
		}),
		"a fenced client fails every call for good, and sends nothing more": {
			at(0, fails(messages.ErrFenced), "a: not applied: fenced: a newer client h", "b: not applied: fenced: a newer client h", fenced),
			at(time.Minute, accept("c", "x"), "c: not applied: fenced: a newer client h"),
		},
		"after an unanswered commit, its calls are unknown": slices.Concat(unanswered, steps{
			at(100*ms, fails(messages.ErrFenced), "a: unknown: fenced: a newer client h", "b: unknown: fenced: a newer client h", fenced),
		}),
		"Close leaves the calls unknown, and lets the commit finish": {
			at(0, send(msg.Abort{}), "a: unknown: client is closed", "b: unknown: client is closed", "emptied"),
			at(0, ok, "ended"),
		},
		"an identity under which a stopped bucket has numbered batches is replaced": {
			at(0, send(msg.ProducerIDUsed{ID: driver.Identity{ID: 7, Valid: true}})),
			at(0, ok, "a: applied", "b: applied", "server: InitProducer epoch=0"),
		},
	})
}
