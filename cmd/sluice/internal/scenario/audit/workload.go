// Package audit makes records that can be recognized when they are read back,
// and checks what a cluster stored against what the client said of each.
package audit

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

const (
	// KeySize is the size of every key.
	KeySize = 8
	// MinSize is the size of the stamp that starts every value: the run, and then the ID.
	MinSize = 16

	sequenceBits = 48
	fillerStarts = 1 << 20
)

// An ID names a record of a run. Each producer counts its records from 0.
type ID struct {
	Producer int
	Sequence int64
}

func (id ID) pack() uint64 { return uint64(id.Producer)<<sequenceBits | uint64(id.Sequence) }

func unpack(packed uint64) ID {
	return ID{Producer: int(packed >> sequenceBits), Sequence: int64(packed & (1<<sequenceBits - 1))}
}

// A Workload is the records of one run. Each is computed from its ID, so none has to be kept.
type Workload struct {
	// Keyless says that the records are sent without their keys.
	Keyless bool

	// run is not drawn from the seed: it tells apart runs that share a seed and a table.
	run    uint64
	salt   uint64
	size   int
	filler []byte
}

// NewWorkload returns a workload whose values have size bytes, at least MinSize.
// The seed decides the keys, and the values after their stamp.
func NewWorkload(seed uint64, size int) *Workload {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	random := rand.NewChaCha8(key)
	w := &Workload{run: rand.Uint64(), salt: random.Uint64(), size: size, filler: make([]byte, fillerStarts+size)}
	_, _ = random.Read(w.filler) // it cannot fail
	return w
}

// Fill writes a record into key and value, which have KeySize and the workload's size.
func (w *Workload) Fill(id ID, key, value []byte) {
	w.FillKey(id, key)
	binary.BigEndian.PutUint64(value, w.run)
	binary.BigEndian.PutUint64(value[8:], id.pack())
	copy(value[MinSize:], w.fillerOf(id))
}

// FillKey writes only a record's key.
func (w *Workload) FillKey(id ID, key []byte) { binary.BigEndian.PutUint64(key, w.scatter(id)) }

// identify returns the ID in a value's stamp, if the value is of this run.
func (w *Workload) identify(value []byte) (id ID, ours bool) {
	if len(value) < MinSize || binary.BigEndian.Uint64(value) != w.run {
		return ID{}, false
	}
	return unpack(binary.BigEndian.Uint64(value[8:])), true
}

func (w *Workload) intact(id ID, key, value []byte) bool {
	rightKey := w.Keyless || len(key) == KeySize && binary.BigEndian.Uint64(key) == w.scatter(id)
	return rightKey && bytes.Equal(value[MinSize:], w.fillerOf(id))
}

func (w *Workload) fillerOf(id ID) []byte {
	return w.filler[w.scatter(id)%fillerStarts:][:w.size-MinSize]
}

// scatter is one-to-one, so no two records of a run share a key and compaction removes none.
func (w *Workload) scatter(id ID) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	x := (id.pack() ^ w.salt) * goldenRatio
	return x ^ x>>32
}
