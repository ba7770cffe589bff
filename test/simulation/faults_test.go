package simulation

import (
	"bytes"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// The two tables of every run.
const (
	hashed = "hashed"
	ranged = "ranged"
	// spaceField picks a logical part of the hashed table.
	spaceField = "part"
)

func (r *run) createTable(d dice, name string) {
	config := embedded.TableConfig{BatchBytes: pick(d, 2<<10, 64<<10, 1<<20)}
	if name == hashed {
		if config.Buckets, config.PerBatchSequences = pick(d, 1, 2, 7), d.oneIn(2); r.spaced {
			config.SpaceField = spaceField
		}
	} else {
		config.Ranged = true
		for key, step := 1, pick(d, 2, 5, keyCount); key+step < keyCount; key += step {
			config.SplitKeys = append(config.SplitKeys, keyOf(key+step))
		}
	}
	table, err := r.cluster.CreateTable(name, config)
	if err != nil {
		return // two faults dropped it, and the other was first to bring it back
	}
	table.Reject(func(record *sluice.Record) bool { return bytes.HasPrefix(record.Value, poison) })
	r.note("table %s is %+v", name, config)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tables[name] = append(r.tables[name], table)
}

// A scene is what a fault may act on.
type scene struct {
	*run
	dice
	name   string
	table  *embedded.Table
	bucket *embedded.Bucket
	node   *embedded.Node
}

// A fault starts some trouble, and returns what ends it, or nil.
type fault struct {
	name  string
	begin func(s scene) (end func())
}

func toggle(set func(bool)) func() {
	set(true)
	return func() { set(false) }
}

func until[T any](set func(T), value T) func() {
	set(value)
	return func() { set(*new(T)) }
}

var faults = []fault{
	{"lock node's disk", func(s scene) func() { return toggle(s.node.LockDisk) }},
	{"fill queue", func(s scene) func() { return toggle(s.node.FillQueue) }},
	{"freeze", func(s scene) func() { return toggle(s.node.Freeze) }},
	{"quota", func(s scene) func() {
		return until(s.node.SetQuota, embedded.Quota{BytesPerSecond: pick(s.dice, 100<<10, 1<<20), DelayAnswers: s.oneIn(3)})
	}},
	{"throttle", func(s scene) func() { s.node.ThrottleNext(s.upTo(3 * time.Second)); return nil }},
	{"limit bandwidth", func(s scene) func() { return until(s.node.LimitBandwidth, pick(s.dice, 20<<10, 500<<10)) }},
	{"lose node's answers", func(s scene) func() { s.node.LoseAnswers(1 + s.IntN(4)); return nil }},
	{"delay answers", func(s scene) func() {
		s.node.DelayAnswers(s.upTo(400*time.Millisecond), s.upTo(50*time.Millisecond), s.upTo(150*time.Millisecond))
		return func() { s.node.DelayAnswers() }
	}},
	{"cut connections", func(s scene) func() { s.node.CutConnections(); return nil }},
	{"go half-open", func(s scene) func() {
		s.node.Freeze(true)
		return func() { // what was sent meanwhile is lost
			s.node.CutConnections()
			s.node.Freeze(false)
		}
	}},
	{"kill", func(s scene) func() {
		if s.node.Kill(); s.oneIn(2) {
			s.node.Evacuate()
		}
		revive := s.node.Revive
		if s.node != s.cluster.Node(0) && s.oneIn(3) { // one seed must stay true
			revive = s.node.ReviveElsewhere
		}
		return func() { _ = revive() } // another fault may have revived it
	}},
	{"lock bucket's disk", func(s scene) func() { return toggle(s.bucket.LockDisk) }},
	{"busy", func(s scene) func() { return toggle(s.bucket.SetBusy) }},
	{"unavailable", func(s scene) func() { return toggle(s.bucket.SetUnavailable) }},
	{"pressure", func(s scene) func() { return until(s.bucket.SetPressure, pick(s.dice, 0.2, 0.6, 1)) }},
	{"press large batches", func(s scene) func() { return until(s.bucket.PressAbove, 1<<10) }},
	{"lose bucket's answers", func(s scene) func() { s.bucket.LoseAnswers(1 + s.IntN(3)); return nil }},
	{"move", func(s scene) func() { s.bucket.Move(s.node); return nil }},
	{"move with hint", func(s scene) func() { s.bucket.MoveWithHint(s.node); return nil }},
	{"take offline", func(s scene) func() {
		s.bucket.Move(nil)
		return func() { s.bucket.Move(s.node) }
	}},
	{"table quota", func(s scene) func() { return until(s.table.SetQuota, pick(s.dice, 2<<10, 200<<10)) }},
	{"limit batches", func(s scene) func() { return until(s.table.LimitBatches, pick(s.dice, 1<<10, 50<<10)) }},
	{"slow lookups", func(s scene) func() {
		slow := embedded.Lookups{Delay: s.upTo(2 * time.Second), Concurrency: 1, MaxRanges: 1 + s.IntN(2), Refuse: s.oneIn(3)}
		return until(s.cluster.SetLookups, slow)
	}},
	// These three fail where they make no sense, which is as good as another draw.
	{"split", func(s scene) func() { _ = s.table.Split(keyOf(s.IntN(keyCount))); return nil }},
	{"merge", func(s scene) func() { _ = s.table.Merge(keyOf(s.IntN(keyCount))); return nil }},
	{"add buckets", func(s scene) func() { _ = s.table.AddBuckets(1); return nil }},
	{"forget producers", func(s scene) func() { s.table.ForgetProducers(); return nil }},
	{"drop", func(s scene) func() {
		s.table.Drop()
		return func() { s.createTable(s.dice, s.name) }
	}},
	{"panic", func(s scene) func() { s.panicIn.Store(1 + s.Int64N(30)); return nil }},
}

// scheduleFaults draws a few kinds and repeats those, which goes deeper than a little of everything.
func (r *run) scheduleFaults(running *sync.WaitGroup) {
	var kinds []fault
	for range 1 + r.dice.IntN(8) {
		kinds = append(kinds, pick(r.dice, faults...))
	}
	// With some delay there are batches in flight when a fault strikes.
	if latency := pick(r.dice, 0, 3*time.Millisecond, 40*time.Millisecond); latency > 0 {
		for _, node := range r.cluster.Nodes() {
			node.DelayAnswers(latency)
		}
	}
	for range 1 + r.dice.IntN(30) {
		f, d := pick(r.dice, kinds...), r.dice.fork()
		r.panics = r.panics || f.name == "panic"
		r.forgets = r.forgets || f.name == "forget producers"
		r.drops = r.drops || f.name == "drop"
		r.grows = r.grows || f.name == "add buckets"
		running.Go(func() { r.inflict(f, d) })
	}
}

func (r *run) inflict(f fault, d dice) {
	time.Sleep(d.upTo(troubleFor))
	s := scene{run: r, dice: d, name: pick(d, hashed, ranged), node: pick(d, r.cluster.Nodes()...)}
	if s.table = r.cluster.Table(s.name); s.table == nil {
		return
	}
	s.bucket = pick(d, s.table.Buckets()...)
	r.note("FAULT %s (node %s, %s bucket %s)", f.name, s.node.ID(), s.name, s.bucket.ID())
	if end := f.begin(s); end != nil {
		time.Sleep(d.upTo(pick(d, 100*time.Millisecond, 4*time.Second)))
		r.note("END of %s (node %s, %s bucket %s)", f.name, s.node.ID(), s.name, s.bucket.ID())
		end()
	}
}
