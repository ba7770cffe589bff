package actors

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A flight is one attempt at sending one batch. It is also the three messages
// of that attempt, so that they cost no allocation of their own.
type flight struct {
	// The dispatcher sets these before the drain.
	bucket    *bucket
	link      *link
	round     *round
	allowance batching.Size
	passes    passes

	// The bucket sets these before the offer. It may take the batch back at
	// any time, so others read these copies, or the batch under its lock.
	batch          *batching.Batch // nil if the bucket declines
	place          *place
	table          driver.Table
	lane           string
	bytes, records int
	retries        int
	next           wakeup
	// repeat is set if the batch is numbered and may have been stored.
	repeat *driver.Repeat

	// state leaves offered exactly once, and whoever moves it tells the bucket.
	state atomic.Int32
	// The connection sets this if the state is written.
	verdict driver.Verdict
	// unanswered says that the connection ended first.
	unanswered bool
}

type (
	// drain asks a bucket for a batch.
	drain flight
	// offer is the bucket's answer.
	offer flight
	// verdict tells the bucket how the flight ended.
	verdict flight
)

func (*drain) isMessage()   {}
func (*offer) isMessage()   {}
func (*verdict) isMessage() {}

const (
	offered int32 = iota
	written
	recalled
)

func (f *flight) load(b *batching.Batch, at *place) {
	f.batch, f.place, f.table, f.lane = b, at, b.Table, b.Lane
	f.bytes, f.records, f.retries = b.Bytes, len(b.Entries), int(b.Retries)
}

// recall makes sure that the batch is never written, and reports whether this call did it.
func (f *flight) recall() bool { return f.state.CompareAndSwap(offered, recalled) }

// sendBack returns the batch to its bucket, unless it has been written.
func (f *flight) sendBack() {
	if f.recall() {
		f.bucket.send((*verdict)(f))
	}
}

var errUnexplained = errors.New("the server gave no reason")

// judge stores a driver's verdict in the form that the engine relies on: a
// failure has a reason, and the verdict's own Answer sums up those of its records.
func (f *flight) judge(v *driver.Verdict) error {
	if v.Answers != nil {
		if len(v.Answers) != f.records {
			return fmt.Errorf("%d answers to %d records", len(v.Answers), f.records)
		}
		v.Answer = sumUp(v.Answers)
	} else if v.Action == driver.Resend {
		v.Action = driver.Retry // it would be immediate, with nothing to show that it gets anywhere
	}
	if v.Action != driver.Done && v.Err == nil {
		v.Err = errUnexplained
	}
	f.verdict = *v
	return nil
}

// sumUp returns Done if all answers are, else Retry if any is or none makes progress, else another failure.
func sumUp(answers []driver.Answer) driver.Answer {
	sum, progress := driver.Answer{Action: driver.Done, Outcome: messages.Applied}, false
	for i := range answers {
		a := &answers[i]
		progress = progress || a.Action != driver.Resend
		if a.Action == driver.Done {
			continue
		}
		if a.Err == nil {
			a.Err = errUnexplained
		}
		if sum.Action == driver.Done || sum.Action == driver.Resend || a.Action == driver.Retry {
			sum = driver.Answer{Action: a.Action, Outcome: a.Outcome, Err: a.Err}
		}
	}
	if !progress {
		for i := range answers {
			answers[i].Action = driver.Retry
		}
		sum.Action = driver.Retry
	}
	return sum
}
