package bucket_test

import (
	"testing"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/coretest"
)

// These tests are the bucket's specification. Package coretest says how to read them.

var (
	plainWrites    = batching.Rules{}
	numberedWrites = batching.Rules{Traits: driver.Traits{Sequence: driver.PerRecord, Window: 2}}
	rowWrites      = batching.Rules{Traits: driver.Traits{ExclusiveRows: true}}
	gets           = batching.Rules{Gets: true}
)

// offered leaves record a on offer to n1, as attempt 1.
var offered = steps{
	at(0, add("a", urgent), "dispatcher: Wakeup n1"),
	at(0, drain(n1), "dispatcher: Offer [a], then idle"),
}

func TestBatching(t *testing.T) {
	run(t, plainWrites, nil, rules{
		"records linger from the arrival of the first, and the dispatcher hears of them once": {
			at(0, add("a"), "dispatcher: Wakeup n1 due=5ms"),
			at(1*ms, add("b")),
			at(5*ms, drain(n1), "dispatcher: Offer [a b], then idle"),
			at(6*ms, verdict(1, stored), "caller: [a b] applied"),
		},
		"a full batch does not linger": {
			at(0, add("a b"), "dispatcher: Wakeup n1 due=5ms"),
			at(1*ms, add("c"), "dispatcher: Wakeup n1"),
		},
		"an urgent record ends the linger of those before it": {
			at(0, add("a"), "dispatcher: Wakeup n1 due=5ms"),
			at(1*ms, add("b", urgent), "dispatcher: Wakeup n1"),
		},
		"a batch is cut to the allowance, and the rest waits for its verdict": {
			at(0, add("a b", urgent), "dispatcher: Wakeup n1"),
			at(0, drainAtMost(n1, 1), "dispatcher: Offer [a], then idle"),
			at(1*ms, verdict(1, stored), "caller: [a] applied", "dispatcher: Wakeup n1"),
			at(1*ms, drain(n1), "dispatcher: Offer [b], then idle"),
		},
		"a Drain for another node is declined": {
			at(0, add("a", urgent), "dispatcher: Wakeup n1"),
			at(0, drain(n2), "dispatcher: Offer nothing, then n1"),
		},
		"an alarm is answered even if nothing has changed": {
			at(0, alarm, "dispatcher: Wakeup idle"),
		},
	})
}

func TestVerdicts(t *testing.T) {
	run(t, plainWrites, offered, rules{
		"a permanent refusal ends the records with the server's reason": {
			at(0, verdict(1, refused(driver.Fail)), "caller: [a] not applied, the server's reason"),
		},
		"a returned batch goes again at once, ahead of later records": {
			at(0, add("b")),
			at(0, giveBack(1), "dispatcher: Wakeup n1"),
			at(0, drain(n1), "dispatcher: Offer [a b], then idle"),
		},
		"the backoff doubles, and the last retry's failure installs no hold": {
			at(0, verdict(1, diskFull), "ledger: held=true", "dispatcher: Wakeup n1 eligible=1s alarm=1s retry probes=disk"),
			at(1*second, drain(n1), "dispatcher: Offer [a], then idle"),
			at(1*second, verdict(2, diskFull), "dispatcher: Wakeup n1 eligible=3s alarm=3s retry probes=disk"),
			at(3*second, drain(n1), "dispatcher: Offer [a], then idle"),
			at(3*second, verdict(3, diskFull), "caller: [a] not applied, throttled: the server's reason", "ledger: held=false"),
		},
		"a held bucket declines a Drain, and counts as held until a batch succeeds": {
			at(0, verdict(1, refused(driver.Retry)), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
			at(99*ms, drain(n1), "dispatcher: Offer nothing, then n1 eligible=100ms alarm=100ms retry"),
			at(100*ms, drain(n1), "dispatcher: Offer [a], then idle"),
			at(101*ms, verdict(3, stored), "caller: [a] applied", "ledger: held=false"),
		},
		"a hold on the whole node is left to the dispatcher": {
			at(0, verdict(1, signalling(diskFull, messages.Signal{Reason: messages.ReasonDisk, Scope: messages.ScopeNode})), "dispatcher: Wakeup n1 retry"),
		},
		"pressure in a success holds the bucket, and its end is announced to the ledger": {
			at(0, verdict(1, signalling(stored, messages.Signal{Reason: messages.ReasonPressure, Pressure: 0.5})),
				"caller: [a] applied", "ledger: held=true", "dispatcher: Wakeup idle alarm=750ms"),
			at(750*ms, alarm, "ledger: held=false", "dispatcher: Wakeup idle"),
		},
		"one unanswered attempt leaves a record unknown": {
			at(0, verdict(1, unanswered), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
			at(100*ms, drain(n1), "dispatcher: Offer [a], then idle"),
			at(100*ms, verdict(2, refused(driver.Fail)), "caller: [a] unknown, the server's reason", "ledger: held=false"),
		},
		"a node's denial goes to the locator": {
			at(0, verdict(1, showing(driver.NotHere, "")), "caller: [a] not applied, the server's reason", "locator: NotServed n1"),
		},
		"a node's hint goes to the locator": {
			at(0, verdict(1, showing(driver.Moved, "n2")), "caller: [a] not applied, the server's reason", "locator: NotServed n1 hint=n2"),
		},
		"a suspicion goes to the locator": {
			at(0, verdict(1, showing(driver.Suspect, "")), "caller: [a] not applied, the server's reason", "locator: Suspect"),
		},
	})
}

func TestDeadlines(t *testing.T) {
	run(t, plainWrites, steps{
		at(0, add("a", deadline(10*ms), cancellable), "dispatcher: Wakeup n1 due=5ms alarm=10ms"),
		at(0, add("b")),
	}, rules{
		"an earlier deadline moves the alarm": {
			at(1*ms, add("c", deadline(2*ms)), "dispatcher: Wakeup n1 alarm=2ms"),
		},
		"a waiting record expires alone": {
			at(10*ms, alarm, "caller: [a] not applied, context deadline exceeded", "dispatcher: Wakeup n1"),
		},
		"an expired record is not offered, even if the alarm is late": {
			at(10*ms, drain(n1), "caller: [a] not applied, context deadline exceeded", "dispatcher: Offer [b], then idle"),
		},
		"a batch on offer is recalled, so its expired record is not in doubt": {
			at(5*ms, drain(n1), "dispatcher: Offer [a b], then idle alarm=10ms"),
			at(10*ms, alarm, "caller: [a] not applied, context deadline exceeded", "dispatcher: Wakeup n1"),
			at(10*ms, drain(n1), "dispatcher: Offer [b], then idle"),
		},
		"a record that expires in flight is unknown, and a copy keeps its place": {
			at(5*ms, drain(n1), "dispatcher: Offer [a b], then idle alarm=10ms"),
			at(5*ms, write(1)),
			at(10*ms, alarm, "caller: [a] unknown, context deadline exceeded", "dispatcher: Wakeup idle"),
			at(11*ms, verdict(1, stored), "caller: [(a) b] applied"),
		},
		"a record that expires while it is being encoded ends when the encoder has finished": {
			at(5*ms, drain(n1), "dispatcher: Offer [a b], then idle alarm=10ms"),
			at(5*ms, beginEncoding(1)),
			at(10*ms, alarm, "dispatcher: Wakeup idle"),
			at(12*ms, write(1), "caller: [a] unknown, context deadline exceeded"),
		},
		"a cancelled record is withdrawn alone": {
			at(1*ms, cancel, "caller: [a] not applied, context canceled", "dispatcher: Wakeup n1 due=5ms"),
		},
		"a record that is cancelled while it is being encoded ends when the encoder has finished": {
			at(5*ms, drain(n1), "dispatcher: Offer [a b], then idle alarm=10ms"),
			at(5*ms, beginEncoding(1)),
			at(6*ms, cancel),
			at(7*ms, write(1), "caller: [a] unknown, context canceled"),
		},
		"a record that expires without a node is reported as unlocated": {
			at(1*ms, moved(msg.Location{}), "locator: NeedLocation true", "dispatcher: Wakeup idle alarm=10ms"),
			at(10*ms, alarm, "caller: [a] not applied, unlocated", "dispatcher: Wakeup idle"),
		},
	})
}

func TestMoving(t *testing.T) {
	refusal := msg.Refusal{Err: errServer, Until: coretest.Time(second)}
	run(t, plainWrites, offered, rules{
		"a bucket needs a location while it has records and no node": {
			at(0, moved(msg.Location{}), "locator: NeedLocation true"),
			at(0, send(msg.ResyncLocations{}), "locator: NeedLocation true"),
			at(0, moved(msg.Location{Node: n2}), "locator: NeedLocation false"),
		},
		"a disk hold ends when the bucket leaves the node": {
			at(0, verdict(1, diskFull), "ledger: held=true", "dispatcher: Wakeup n1 eligible=1s alarm=1s retry probes=disk"),
			at(1*ms, moved(msg.Location{Node: n1})),
			at(2*ms, moved(msg.Location{Node: n2}), "ledger: held=false", "dispatcher: Wakeup n2 retry"),
		},
		"a newer hint ends the backoff": {
			at(0, verdict(1, refused(driver.Retry)), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
			at(1*ms, moved(msg.Location{Node: n2, Hinted: true, Version: 1}), "ledger: held=false", "dispatcher: Wakeup n2 retry"),
		},
		"a hint that is no newer does not end the backoff": {
			at(0, verdict(1, refused(driver.Retry)), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
			at(1*ms, moved(msg.Location{Node: n2, Hinted: true}), "dispatcher: Wakeup n2 eligible=100ms alarm=100ms retry"),
		},
		"a lookup's refusal fails records while it is cached, but not those in flight": {
			at(0, moved(msg.Location{Refusal: refusal}), "locator: NeedLocation true"),
			at(0, verdict(1, stored), "caller: [a] applied", "locator: NeedLocation false"),
			at(999*ms, add("b"), "caller: [b] not applied, the server's reason"),
			at(1*second, add("c"), "locator: NeedLocation true"),
		},
	})
}

func TestStopping(t *testing.T) {
	retire, abort := send(msg.Retire{}), send(msg.Abort{})
	run(t, plainWrites, append(offered[:2:2], at(0, add("b"))), rules{
		"a retiring bucket waits for its verdicts, and hands the other records back": {
			at(0, retire),
			at(0, verdict(1, stored), "caller: [a] applied", "table: [b] handed back", "dispatcher: Stopped", "destination: Stopped", "stop"),
			at(0, drain(n1)),
		},
		"records that a closed table will not take back fail": {
			at(0, together(closeTable, retire)),
			at(0, verdict(1, stored), "caller: [a] applied", "caller: [b] not applied, client is closed", "dispatcher: Stopped", "destination: Stopped", "stop"),
		},
		"Abort recalls a batch on offer, so nothing is in doubt": {
			at(0, abort, "caller: [a] not applied, client is closed", "caller: [b] not applied, client is closed",
				"dispatcher: Stopped", "destination: Stopped", "stop"),
		},
		"Abort waits for the encoder, and leaves the written batch unknown": {
			at(0, together(beginEncoding(1), abort)),
			at(0, write(1), "caller: [a] unknown, client is closed", "caller: [b] not applied, client is closed",
				"dispatcher: Stopped", "destination: Stopped", "stop"),
		},
	})
}

func TestProducerIDs(t *testing.T) {
	run(t, numberedWrites, steps{at(0, add("a b", urgent), "ids: NeedProducerID")}, rules{
		"nothing is offered without an id, which is asked for once": {
			at(0, add("c")),
			at(0, drain(n1), "dispatcher: Offer nothing, then idle"),
		},
		"the bucket asks again after a temporary error": {
			at(0, send(msg.ProducerID{Err: errServer}), "ids: NeedProducerID"),
		},
		"a permanent error fails the records": {
			at(0, send(msg.ProducerID{Err: driver.Permanent(errServer)}), "caller: [a b] not applied, the server's reason"),
		},
		"an answer from another cluster asks for a lookup": {
			at(0, send(msg.ProducerID{Err: driver.ErrOtherCluster}), "locator: Suspect", "ids: NeedProducerID"),
		},
		"an answer that was lost in a panic is asked for again": {
			at(0, panicOn(producerID(7)), "caller: [a b] not applied, panic"),
			at(0, add("c"), "ids: NeedProducerID"),
		},
	})
}

func TestSequences(t *testing.T) {
	run(t, numberedWrites, steps{
		at(0, add("a b", urgent), "ids: NeedProducerID"),
		at(0, producerID(7), "dispatcher: Wakeup n1"),
		at(0, drain(n1), "dispatcher: Offer [a b] id=7 sequence=0, then idle"),
		at(0, add("c d", urgent)),
	}, rules{
		"batches overlap once one is stored, and get their results in order": {
			at(0, verdict(1, stored), "caller: [a b] applied", "dispatcher: Wakeup n1"),
			at(0, drainAtMost(n1, 1), "dispatcher: Offer [c] id=7 sequence=2, then n1"),
			at(0, drain(n1), "dispatcher: Offer [d] id=7 sequence=3, then idle"),
			at(0, verdict(3, stored)),
			at(0, verdict(2, stored), "caller: [c] applied", "caller: [d] applied"),
		},
		"the old node must answer before the new one is sent a batch": {
			at(0, verdict(1, stored), "caller: [a b] applied", "dispatcher: Wakeup n1"),
			at(0, drainAtMost(n1, 1), "dispatcher: Offer [c] id=7 sequence=2, then n1"),
			at(0, moved(msg.Location{Node: n2}), "dispatcher: Wakeup idle"),
			at(0, verdict(2, stored), "caller: [c] applied", "dispatcher: Wakeup n2"),
		},
		"an unanswered batch is repeated unchanged": {
			at(0, verdict(1, unanswered), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
			at(100*ms, drain(n1), "dispatcher: Offer [a b] id=7 sequence=0 repeat, then idle"),
		},
		"a server that has lost the sequence is sent the batch under a new id, from 0": {
			at(0, verdict(1, refused(driver.OutOfSequence)), "ledger: held=true", "ids: NeedProducerID spent=7", "dispatcher: Wakeup idle alarm=100ms",
				"log: the server has lost track of this producer, and may have lost acknowledged records"),
			at(0, producerID(7), "ids: NeedProducerID spent=7"),
			at(100*ms, producerID(8), "dispatcher: Wakeup n1 retry"),
			at(100*ms, drain(n1), "dispatcher: Offer [a b] id=8 sequence=0, then idle"),
		},
		"a bucket gives up its id before its successor can start": {
			at(0, send(msg.Retire{})),
			at(0, verdict(1, stored), "caller: [a b] applied", "table: [c d] handed back",
				"ids: ProducerIDUsed 7", "dispatcher: Stopped", "destination: Stopped", "stop"),
		},
	})
}

func TestExclusiveRows(t *testing.T) {
	blocked := steps{
		at(0, verdict(1, unanswered), "ledger: held=true", "dispatcher: Wakeup n1 eligible=100ms alarm=100ms retry"),
		at(100*ms, drain(n1), "dispatcher: Offer nothing, then idle alarm=30s"),
	}
	run(t, rowWrites, offered, rules{
		"the next batch leaves a millisecond after the answer": {
			at(0, add("a", urgent)),
			at(3*ms, verdict(1, stored), "caller: [a] applied", "dispatcher: Wakeup n1 eligible=4ms"),
		},
		"a retiring bucket waits out that millisecond": {
			at(0, send(msg.Retire{})),
			at(3*ms, verdict(1, stored), "caller: [a] applied", "dispatcher: Wakeup idle alarm=4ms"),
			at(4*ms, alarm, "dispatcher: Stopped", "destination: Stopped", "stop"),
		},
	})
	run(t, rowWrites, append(offered[:2:2], blocked...), rules{
		"an unanswered write blocks its row for a request timeout": {
			at(30*second, alarm, "dispatcher: Wakeup n1 retry"),
		},
		"other rows go on meanwhile": {
			at(1*second, add("b", urgent), "dispatcher: Wakeup n1 alarm=30s"),
			at(1*second, drain(n1), "dispatcher: Offer [b], then idle alarm=30s"),
		},
		"the death of the node that had the write unblocks the row": {
			at(1*second, send(msg.NodeDied{Node: n1}), "dispatcher: Wakeup n1 retry"),
			at(1*second, drain(n1), "dispatcher: Offer [a], then idle"),
		},
	})
}

func TestSuspending(t *testing.T) {
	run(t, numberedWrites, steps{
		at(0, together(crowd, add("a b", urgent)), "ids: NeedProducerID"),
		at(0, producerID(7), "dispatcher: Wakeup n1"),
		at(0, drain(n1), "dispatcher: Offer [a b] id=7 sequence=0, then idle"),
	}, rules{
		"an idle bucket gives up its actor, and the next actor goes on with its numbers": {
			at(0, verdict(1, stored), "caller: [a b] applied", "dispatcher: Stopped", "stop"),
			at(0, together(restart, add("c", urgent)), "dispatcher: Wakeup n1"),
			at(0, drain(n1), "dispatcher: Offer [c] id=7 sequence=2, then idle"),
		},
		"a bucket keeps its actor until its hold has ended": {
			at(0, verdict(1, signalling(stored, messages.Signal{Reason: messages.ReasonPressure, Pressure: 0.5})),
				"caller: [a b] applied", "ledger: held=true", "dispatcher: Wakeup idle alarm=750ms"),
			at(750*ms, alarm, "ledger: held=false", "dispatcher: Wakeup idle", "dispatcher: Stopped", "stop"),
		},
	})
}

func TestGets(t *testing.T) {
	run(t, gets, offered, rules{
		"gets overlap, even across a move": {
			at(0, together(moved(msg.Location{Node: n2}), add("b", urgent)), "dispatcher: Wakeup n2"),
		},
		"a get is never unknown": {
			at(0, together(write(1), send(msg.Abort{})), "caller: [a] not applied, client is closed", "dispatcher: Stopped", "destination: Stopped", "stop"),
		},
		"a get waits while its caller is behind": {
			at(0, together(stopRead, add("b", urgent)), "dispatcher: Wakeup n1"),
			at(0, drain(n1), "dispatcher: Offer nothing, then idle"),
			at(0, catchUp, "dispatcher: Wakeup n1"),
		},
		"Close ends the waiting gets of a stream that nobody reads": {
			at(0, together(write(1), stopRead, add("b", urgent)), "dispatcher: Wakeup n1"),
			at(0, drain(n1), "dispatcher: Offer nothing, then idle"),
			at(0, send(msg.ResumeGets{Closing: true}), "caller: [b] not applied, client is closed"),
		},
	})
}

func TestPanics(t *testing.T) {
	run(t, plainWrites, offered, rules{
		"a panic fails all records with their true outcome, and the bucket goes on": {
			at(0, together(write(1), add("b"))),
			at(0, panicOn(alarm), "caller: [a] unknown, panic", "caller: [b] not applied, panic", "dispatcher: Wakeup idle"),
			at(0, verdict(1, stored)),
			at(0, add("c", urgent), "dispatcher: Wakeup n1"),
		},
		"a Drain that caused a panic is still answered": {
			at(0, panicOn(drain(n1)), "caller: [a] not applied, panic", "dispatcher: Offer nothing, then idle"),
		},
		"a move that caused a panic is not lost": {
			at(0, panicOn(moved(msg.Location{Node: n2})), "caller: [a] not applied, panic"),
			at(0, add("b", urgent), "dispatcher: Wakeup n2"),
		},
		"an Abort that caused a panic is not lost": {
			at(0, panicOn(send(msg.Abort{})), "caller: [a] not applied, client is closed", "dispatcher: Stopped", "destination: Stopped", "stop"),
		},
		"after the dispatcher's panic the bucket takes back its offers, and forgets that its table was held": {
			at(0, send(msg.TableHeld{Held: true}), "ledger: tableHeld=true"),
			at(0, send(msg.ResyncWakeup{}), "ledger: tableHeld=false", "dispatcher: Wakeup n1"),
		},
	})
}
