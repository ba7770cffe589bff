package embedded

import (
	"bytes"

	"github.com/sluice/sluice/messages"
)

// A Bucket is one bucket of a Table. Its switches concern writes, and move
// with it. After a split or a merge they no longer have any effect.
type Bucket struct {
	table      *Table
	id         int64
	serial     int
	start, end []byte

	node     *Node
	version  int64
	hinted   bool // whether other nodes say where it is
	faults   bucketFaults
	counters Counters

	// The rest is for hashed tables.
	log       []chunk
	producers map[int64]*producer
	latest    map[string][]byte // the last record of each key in log[:indexed]
	indexed   int
}

type bucketFaults struct {
	diskLocked, busy, unavailable bool
	pressure                      float64
	pressedAbove                  int
	answersToLose                 int
}

func (b *Bucket) locked(change func()) { b.table.cluster.locked(change) }

// ID returns what results and errors call the bucket.
func (b *Bucket) ID() messages.Bucket { return label(b.table.config.Ranged, b.serial) }

// Node returns the node that serves the bucket, or nil if none does.
func (b *Bucket) Node() (n *Node) {
	b.locked(func() { n = b.node })
	return n
}

func (b *Bucket) holds(key []byte) bool {
	return bytes.Compare(b.start, key) <= 0 && (len(b.end) == 0 || bytes.Compare(key, b.end) < 0)
}

// LockDisk makes the bucket reject writes because its disk is locked.
func (b *Bucket) LockDisk(on bool) { b.locked(func() { b.faults.diskLocked = on }) }

// SetBusy makes the bucket reject writes because its memory is full.
func (b *Bucket) SetBusy(on bool) { b.locked(func() { b.faults.busy = on }) }

// SetUnavailable makes the bucket reject writes as if it lacked replicas.
func (b *Bucket) SetUnavailable(on bool) { b.locked(func() { b.faults.unavailable = on }) }

// SetPressure sets how far the bucket's storage is behind. Between 0 and 1 a
// write is applied and its answer carries the pressure. From 1 on it is rejected.
func (b *Bucket) SetPressure(pressure float64) {
	if !(pressure > 0) { // NaN too
		pressure = 0
	}
	b.locked(func() { b.faults.pressure = pressure })
}

// PressAbove makes the bucket reject a batch of more bytes as under full pressure.
func (b *Bucket) PressAbove(bytes int) { b.locked(func() { b.faults.pressedAbove = bytes }) }

// LoseAnswers leaves the next count requests that store a batch in this bucket unanswered.
func (b *Bucket) LoseAnswers(count int) { b.locked(func() { b.faults.answersToLose = count }) }

// Move gives the bucket, with its records and sequence numbers, to a node. The
// others say only that they do not serve it. A nil node takes it offline.
func (b *Bucket) Move(to *Node) { b.locked(func() { b.move(to, false) }) }

// MoveWithHint is like Move, but the other nodes say where the bucket is.
func (b *Bucket) MoveWithHint(to *Node) { b.locked(func() { b.move(to, to != nil) }) }

func (b *Bucket) move(to *Node, hinted bool) {
	if to != b.node {
		b.version++
	}
	b.node, b.hinted = to, hinted
}
