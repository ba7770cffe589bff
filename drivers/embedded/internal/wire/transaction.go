package wire

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/driver"
)

// A Control is a request to the transaction coordinator: Init, Begin, Commit or Abort.
type Control struct {
	TransactionalID string
	Identity        driver.Identity
	// Timeout and Buckets go with Begin.
	Timeout time.Duration
	Buckets []int64
}

func (w *Writer) Control(c Control) {
	w.Text(c.TransactionalID)
	w.identity(c.Identity)
	w.wait(c.Timeout)
	w.integers(c.Buckets)
}

func (r *Reader) Control() Control {
	return Control{TransactionalID: r.Text(), Identity: r.identity(), Timeout: r.wait(), Buckets: r.integers()}
}

// A ControlReply answers a Control.
type ControlReply struct {
	Status Status
	// Identity is the one to use from now on.
	Identity driver.Identity
	// Missing has the buckets of a Begin that no longer exist.
	Missing []int64
}

func (w *Writer) ControlReply(p ControlReply) {
	w.Status(p.Status)
	w.identity(p.Identity)
	w.integers(p.Missing)
}

func (r *Reader) ControlReply() ControlReply {
	return ControlReply{Status: r.Status(), Identity: r.identity(), Missing: r.integers()}
}

func (w *Writer) identity(id driver.Identity) {
	if w.Bool(id.Valid); id.Valid {
		w.Int(id.ID)
		w.Int(int64(id.Epoch))
	}
}

func (r *Reader) identity() driver.Identity {
	if !r.Bool() {
		return driver.Identity{}
	}
	return driver.Identity{ID: r.Int(), Epoch: int16(r.Between(0, math.MaxInt16)), Valid: true}
}

func (w *Writer) integers(values []int64) {
	w.Count(len(values))
	for _, v := range values {
		w.Int(v)
	}
}

func (r *Reader) integers() []int64 {
	values := make([]int64, r.Count(8))
	for i := range values {
		values[i] = r.Int()
	}
	return values
}
