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
	// Timeout, Buckets and Offsets go with Begin.
	Timeout time.Duration
	Buckets []int64
	Offsets []Offset
}

// A Position is what a consumer group keeps an offset for.
type Position struct {
	Group, Topic string
	Partition    int64
}

// An Offset is one that a member of a group commits.
type Offset struct {
	Position
	Member           string
	Generation, Next int64
}

func (w *Writer) Control(c Control) {
	w.Text(c.TransactionalID)
	w.identity(c.Identity)
	w.wait(c.Timeout)
	w.integers(c.Buckets)
	w.Count(len(c.Offsets))
	for _, o := range c.Offsets {
		w.Text(o.Group)
		w.Text(o.Topic)
		w.Int(o.Partition)
		w.Text(o.Member)
		w.Int(o.Generation)
		w.Int(o.Next)
	}
}

func (r *Reader) Control() Control {
	const offsetBytes = 72
	c := Control{TransactionalID: r.Text(), Identity: r.identity(), Timeout: r.wait(), Buckets: r.integers()}
	c.Offsets = make([]Offset, r.Count(offsetBytes))
	for i := range c.Offsets {
		c.Offsets[i] = Offset{Position{r.Text(), r.Text(), r.Int()}, r.Text(), r.Int(), r.Int()}
	}
	return c
}

// A ControlReply answers a Control.
type ControlReply struct {
	Status Status
	// Identity is the one to use from now on.
	Identity driver.Identity
	// Buckets and Offsets answer each of those of a Begin.
	Buckets, Offsets []Status
}

func (w *Writer) ControlReply(p ControlReply) {
	w.Status(p.Status)
	w.identity(p.Identity)
	w.statuses(p.Buckets)
	w.statuses(p.Offsets)
}

func (r *Reader) ControlReply() ControlReply {
	return ControlReply{Status: r.Status(), Identity: r.identity(), Buckets: r.statuses(), Offsets: r.statuses()}
}

func (w *Writer) statuses(statuses []Status) {
	w.Count(len(statuses))
	for _, s := range statuses {
		w.Status(s)
	}
}

func (r *Reader) statuses() []Status {
	statuses := make([]Status, r.Count(1))
	for i := range statuses {
		statuses[i] = r.Status()
	}
	return statuses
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
