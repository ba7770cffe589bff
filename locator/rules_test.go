package locator_test

import (
	"testing"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
)

// These tests are the locator's specification. Package coretest says how to read them.

var (
	hashed = cluster{}
	ranged = cluster{traits: driver.Traits{Ranged: true, ExclusiveRows: true}}

	// asking leaves the first lookup of a hashed table running.
	asking = steps{at(0, miss("orders", "k"), "cluster: Lookup orders")}
	// located leaves that table with bucket p0 on n1 and p1 on n2.
	located = steps{
		asking[0],
		at(0, found(on("p0", "n1", 5), on("p1", "n2", 5)), "orders: RoutesChanged [p0 p1]"),
		at(0, rerouted("")),
	}
)

func TestSharingLookups(t *testing.T) {
	run(t, hashed, nil, rules{
		"tables that miss together share a lookup, and those beyond its limits wait for the next": {
			at(0, together(miss("orders", "k"), miss("users", "k"), miss("items", "k")), "cluster: Lookup orders users"),
			at(1*ms, found(on("p0", "n1", 0)), "orders: RoutesChanged [p0]", "users: RoutesChanged [p0]", "cluster: Lookup items"),
		},
		"no lookup starts for records that have expired": {
			at(0, together(miss("orders", "k"), expire)),
		},
	})
	run(t, hashed, asking, rules{
		"a miss during a lookup waits for that lookup": {
			at(1*ms, miss("orders", "l")),
			at(2*ms, found(on("p0", "n1", 0)), "orders: RoutesChanged [p0]"),
			at(2*ms, rerouted("")),
		},
		"an answer is kept even if every record has left": {
			at(1*ms, expire),
			at(2*ms, found(on("p0", "n1", 0)), "orders: RoutesChanged [p0]"),
		},
		"a space that stays absent is looked up at a pace": {
			at(0, answer(driver.Located{Table: snapshot{}, Absent: true}), "orders: RoutesChanged []"),
			at(0, rerouted("k"), "cluster: Lookup orders"),
			at(0, answer(driver.Located{Table: snapshot{}, Absent: true}), "orders: RoutesChanged []"),
			at(0, rerouted("k")),
			at(100*ms, timer, "cluster: Lookup orders"),
		},
		"no lookup starts until the table has said what is still waiting": {
			at(0, found(on("p0", "n1", 0)), "orders: RoutesChanged [p0]"),
			at(1*second, suspect("p0")),
			at(2*second, rerouted(""), "cluster: Lookup orders"),
		},
	})
}

func TestFailedLookups(t *testing.T) {
	run(t, hashed, asking, rules{
		"failures back off, and only the first is logged": {
			at(0, failed(errServer), "log: lookup failed", "orders: RoutesChanged []"),
			at(0, rerouted("k")),
			at(100*ms, timer, "cluster: Lookup orders"),
			at(100*ms, failed(errServer), "orders: RoutesChanged []"),
			at(100*ms, rerouted("k")),
			at(300*ms, timer, "cluster: Lookup orders"),
		},
		"a lookup waits for a throttle time": {
			at(0, failed(&driver.MutedError{Wait: 7 * second}), "log: lookup failed", "orders: RoutesChanged []"),
			at(0, rerouted("k")),
			at(7*second, timer, "cluster: Lookup orders"),
		},
		"a missing table is cached for a moment": {
			at(0, failed(messages.ErrNoSuchTable), "log: lookup failed", "orders: RoutesChanged [] refusedUntil=1.25s"),
			at(0, together(rerouted(""), miss("orders", "k"))),
			at(1250*ms, timer, "cluster: Lookup orders"),
		},
		"a missing table is soon forgotten": {
			at(0, failed(messages.ErrNoSuchTable), "log: lookup failed", "orders: RoutesChanged [] refusedUntil=1.25s"),
			at(0, rerouted("")),
			at(11250*ms, timer, "orders: RoutesChanged"),
			at(11250*ms, rerouted(""), "orders: forgotten"),
		},
	})
	run(t, cluster{missingFor: 500 * ms}, asking, rules{
		"where nodes may lag, a table is missing only after that answer has stood": {
			at(0, failed(messages.ErrNoSuchTable), "log: lookup failed", "orders: RoutesChanged []"),
			at(0, rerouted("k")),
			at(100*ms, timer, "cluster: Lookup orders"),
			at(100*ms, failed(messages.ErrNoSuchTable), "orders: RoutesChanged []"),
			at(100*ms, rerouted("k")),
			at(300*ms, timer, "cluster: Lookup orders"),
			at(300*ms, failed(messages.ErrNoSuchTable), "orders: RoutesChanged []"),
			at(300*ms, rerouted("k")),
			at(500*ms, timer, "cluster: Lookup orders"),
			at(500*ms, failed(messages.ErrNoSuchTable), "orders: RoutesChanged [] refusedUntil=1.75s"),
		},
	})
}

func TestEviction(t *testing.T) {
	run(t, hashed, located, rules{
		"a denial evicts only its bucket, which is looked up again": {
			at(0, notServed("p0", "", 0), "p0: Moved nowhere", "cluster: Lookup orders"),
			at(0, found(on("p0", "n3", 6), on("p1", "n2", 5)), "p0: Moved n3", "p1: Moved n2", "orders: RoutesChanged [p0 p1]"),
		},
		"a hint is followed without a lookup, and a late denial does not undo it": {
			at(0, notServed("p0", "n3", 6), "p0: Moved n3 by a hint"),
			at(0, notServed("p0", "", 0)),
		},
		"a hint that is older than the location counts as a denial": {
			at(0, notServed("p0", "n3", 4), "p0: Moved nowhere", "cluster: Lookup orders"),
		},
		"a refused dial evicts the buckets of that node": {
			at(0, deadNode("p0"), "p0: Moved nowhere", "cluster: Lookup orders"),
		},
		"a silent node causes a lookup, and evicts nothing": {
			at(0, silentNode("p0"), "cluster: Lookup orders"),
		},
		"an answer that is older, or names no node, replaces no location": {
			at(0, suspect("p0"), "cluster: Lookup orders"),
			at(0, found(on("p0", "n3", 4), on("p1", "", 6)), "p0: Moved n1", "p1: Moved n2", "orders: RoutesChanged [p0 p1]"),
		},
		"a permanent error evicts nothing, and refuses only the buckets without a node": {
			at(0, notServed("p0", "", 0), "p0: Moved nowhere", "cluster: Lookup orders"),
			at(0, failed(driver.Permanent(errServer)), "p0: Moved nowhere refusedUntil=1.25s", "log: lookup failed", "orders: RoutesChanged [p0 p1] refusedUntil=1.25s"),
		},
		"one answer is not enough to believe that a known table has gone": {
			at(0, suspect("p0"), "cluster: Lookup orders"),
			at(0, failed(messages.ErrNoSuchTable), "log: lookup failed", "orders: RoutesChanged [p0 p1]"),
		},
		"a bucket without a leader is looked up at a pace, and only while it has records": {
			at(0, together(notServed("p0", "", 0), needLocation("p0", true)), "p0: Moved nowhere", "cluster: Lookup orders"),
			at(0, found(on("p0", "", 6), on("p1", "n2", 5)), "p0: Moved nowhere", "p1: Moved n2", "orders: RoutesChanged [p0 p1]"),
			at(0, rerouted("")),
			at(100*ms, timer, "cluster: Lookup orders"),
			at(100*ms, found(on("p0", "", 6), on("p1", "n2", 5)), "p0: Moved nowhere", "p1: Moved n2", "orders: RoutesChanged [p0 p1]"),
			at(100*ms, together(rerouted(""), needLocation("p0", false))),
			at(30*second, timer),
		},
	})
}

func TestReplacingBuckets(t *testing.T) {
	run(t, hashed, located, rules{
		"a refresh finds added buckets": {
			at(1*minute, timer, "cluster: Lookup orders"),
			at(1*minute, found(on("p0", "n1", 5), on("p1", "n2", 5), on("p2", "n1", 0)), "p0: Moved n1", "p1: Moved n2", "orders: RoutesChanged [p0 p1 p2]"),
		},
		"a re-created table is not routed to until its old buckets have handed their records back": {
			at(0, together(use("p0"), suspect("p0")), "cluster: Lookup orders"),
			at(0, found(on("q0", "n1", 0)), "p0: Retire", "p1: Retire", "orders: RoutesChanged []"),
			at(0, rerouted("k")),
			at(1*second, retired("p0"), "orders: RoutesChanged [q0]"),
		},
		"news of a retired bucket is ignored": {
			at(0, suspect("p0"), "cluster: Lookup orders"),
			at(0, found(on("q0", "n1", 0)), "p0: Retire", "p1: Retire", "orders: RoutesChanged [q0]"),
			at(0, together(rerouted(""), notServed("p0", "", 0), suspect("p0"), needLocation("p0", true))),
		},
	})
}

func TestRangedTables(t *testing.T) {
	run(t, ranged, steps{
		at(0, miss("orders", "a x h"), `cluster: Lookup orders "x"`),
		at(0, found(keyRange("p-")), "orders: RoutesChanged [p-]"),
	}, rules{
		"lookups work down from the highest key, and routes are published after each": {
			at(0, rerouted("a h"), `cluster: Lookup orders "h"`),
			at(0, found(keyRange("-g"), keyRange("g-p")), "orders: RoutesChanged [-g g-p p-]"),
		},
		"a split blocks only the keys of the old bucket, and those need no lookup": {
			at(0, together(use("p-"), rerouted(""), suspect("p-")), `cluster: Lookup orders "p"`),
			at(0, found(keyRange("-p"), keyRange("p-t"), keyRange("t-")), "p-: Retire", "orders: RoutesChanged [-p]"),
			at(0, rerouted("x")),
			at(1*second, retired("p-"), "orders: RoutesChanged [-p p-t t-]"),
		},
		"a dead node's buckets are told, and one that was never used is not looked up": {
			at(0, together(rerouted(""), deadNode("p-")), "p-: NodeDied n1", "p-: Moved nowhere"),
		},
		"a bucket in use is refreshed when its location is old": {
			at(0, together(use("p-"), rerouted(""))),
			at(1*minute, timer, `cluster: Lookup orders "p"`),
		},
		"a table that nobody uses is not refreshed, and is forgotten": {
			at(0, rerouted("")),
			at(5*minute, timer, "p-: Retire", "orders: RoutesChanged"),
			at(5*minute, rerouted(""), "orders: forgotten"),
		},
	})
}

func TestPanics(t *testing.T) {
	run(t, hashed, located, rules{
		"after a panic the locations are kept, and everybody states their needs again": {
			at(0, panicOn(suspect("p0"))),
			at(10*ms, timer, "everyone: ResyncLocations", "orders: RoutesChanged [p0 p1]"),
		},
		"a lookup from before a panic is ignored, and begun again": {
			at(0, suspect("p0"), "cluster: Lookup orders"),
			at(0, panicOn(send(msg.Tick{}))),
			at(1*ms, found(on("q0", "n1", 0))),
			at(10*ms, timer, "everyone: ResyncLocations", "orders: RoutesChanged [p0 p1]"),
			at(10*ms, rerouted(""), "cluster: Lookup orders"),
		},
		"a retiring bucket whose answer was lost in a panic is asked again": {
			at(0, together(use("p0"), suspect("p0")), "cluster: Lookup orders"),
			at(0, found(on("q0", "n1", 0)), "p0: Retire", "p1: Retire", "orders: RoutesChanged []"),
			at(0, panicOn(retired("p0"))),
			at(10*ms, timer, "everyone: ResyncLocations", "p0: ResyncLocations", "orders: RoutesChanged []"),
		},
	})
}
