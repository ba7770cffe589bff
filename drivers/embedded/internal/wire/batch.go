package wire

import (
	"bytes"
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A Kind is the first value of a request.
type Kind uint8

const (
	// Hello is answered with the Members.
	Hello Kind = iota
	// Lookup has queries, and is answered with the Members and a Located for each.
	Lookup
	// NewProducer is answered with the Members and a producer ID.
	NewProducer
	// Write and Get have an ID and batches, each a BatchHead and its records.
	// They are answered with a ResponseHead and a Reply for each batch.
	Write
	Get
	// Probe has an ID and no batches, and gets one Reply.
	Probe
	// Init, Begin, Commit and Abort have a Control, and are answered with the Members, a ResponseHead and a ControlReply.
	Init
	Begin
	Commit
	Abort
)

// MaxWait bounds every time that a server may ask a client to wait.
const MaxWait = 24 * time.Hour

func (w *Writer) Kind(k Kind) { w.Int(int64(k)) }

func (r *Reader) Kind() Kind { return Kind(r.Between(0, int64(Abort))) }

func (w *Writer) wait(d time.Duration) { w.Int(int64(min(d, MaxWait))) }

func (r *Reader) wait() time.Duration { return time.Duration(r.Between(0, int64(MaxWait))) }

// A BatchHead comes before the records of a batch.
type BatchHead struct {
	Bucket int64
	// Timeout is how long after its sending a ranged table may still apply the batch. Zero is no limit.
	Timeout  time.Duration
	Identity driver.Identity
	Sequence int32
	// Stamps has one time for each record that follows, in Unix milliseconds.
	Stamps []int64
}

var batchWriters = sync.Pool{New: func() any { return NewWriter() }}

// AppendBatch appends a batch's head and its records.
func AppendBatch(buf []byte, h BatchHead, records []*messages.Record) []byte {
	w := batchWriters.Get().(*Writer)
	defer batchWriters.Put(w)
	w.frame = *bytes.NewBuffer(buf)
	w.BatchHead(h)
	for _, r := range records {
		w.Record(r)
	}
	buf, w.frame = w.frame.Bytes(), bytes.Buffer{}
	return buf
}

func (w *Writer) BatchHead(h BatchHead) {
	w.Int(h.Bucket)
	w.wait(h.Timeout)
	if w.identity(h.Identity); h.Identity.Valid {
		w.Int(int64(h.Sequence))
	}
	w.integers(h.Stamps)
}

func (r *Reader) BatchHead() BatchHead {
	h := BatchHead{Bucket: r.Int(), Timeout: r.wait(), Identity: r.identity()}
	if h.Identity.Valid {
		h.Sequence = int32(r.Between(0, math.MaxInt32))
	}
	h.Stamps = r.integers()
	return h
}

// A ResponseHead comes before the replies to a request.
type ResponseHead struct {
	ID       int32
	Throttle driver.Throttle
}

func (w *Writer) ResponseHead(h ResponseHead) {
	w.Int(int64(h.ID))
	w.wait(h.Throttle.Wait)
	w.Bool(h.Throttle.Served)
}

func (r *Reader) ResponseHead() ResponseHead {
	return ResponseHead{ID: r.ID(), Throttle: driver.Throttle{Wait: r.wait(), Served: r.Bool()}}
}

// ID reads the ID of a request.
func (r *Reader) ID() int32 { return int32(r.Between(0, math.MaxInt32)) }

// A Reply answers one batch.
type Reply struct {
	Status   Status
	Offset   int64
	Pressure float64
	Wait     time.Duration
	// Hint and HintVersion go with Moved.
	Hint        driver.Node
	HintVersion int64
	// Itemized says that a RecordReply follows for each record.
	Itemized bool
}

// Signal returns what the reply asks of the client's pace.
func (p Reply) Signal() messages.Signal {
	m := &meanings[p.Status]
	signal := messages.Signal{Reason: m.reason, Scope: m.scope, Wait: p.Wait, Pressure: p.Pressure}
	if p.Pressure > 0 {
		signal.Reason = messages.ReasonPressure
	}
	return signal
}

func (w *Writer) Reply(p Reply) {
	w.Status(p.Status)
	w.Int(p.Offset)
	w.Float(p.Pressure)
	w.wait(p.Wait)
	if p.Status == Moved {
		w.node(p.Hint)
		w.Int(p.HintVersion)
	}
	w.Bool(p.Itemized)
}

// Verdict reads the Reply to a batch of so many records, and any RecordReply after it.
func (r *Reader) Verdict(records int) driver.Verdict {
	p := Reply{Status: r.Status(), Offset: r.Between(-1, math.MaxInt64/2), Pressure: r.Float(), Wait: r.wait()}
	r.Require(0 <= p.Pressure && p.Pressure <= 1, "pressure is out of range")
	v := driver.Verdict{Answer: p.Status.Answer(), Offset: p.Offset, Signal: p.Signal(), Evidence: meanings[p.Status].evidence}
	if p.Status == Moved {
		v.Hint, v.HintVersion = r.node(), r.Int()
	}
	if r.Bool() {
		v.Answers = make([]driver.Answer, records)
		for i := range v.Answers {
			a := r.Status().Answer()
			if a.Err != nil && r.Bool() {
				a.Err = &driver.RecordError{Index: int(r.Between(0, MaxFields)), Err: a.Err}
			}
			if a.Found = r.Bool(); a.Found {
				a.Value, a.Fields = r.Bytes(), r.Fields()
			}
			v.Answers[i] = a
		}
	}
	return v
}

// A RecordReply answers one record.
type RecordReply struct {
	Status Status
	Found  bool
	Value  []byte
	Fields []messages.Field
	// Combined says that a refusal is of an atomic call, and Culprit is then the index of its record at fault.
	Combined bool
	Culprit  int
}

func (w *Writer) RecordReply(p RecordReply) {
	if w.Status(p.Status); p.Status.Err() != nil {
		if w.Bool(p.Combined); p.Combined {
			w.Count(p.Culprit)
		}
	}
	if w.Bool(p.Found); p.Found {
		w.Bytes(p.Value)
		w.Fields(p.Fields)
	}
}
