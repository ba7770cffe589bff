package deliver

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// Blame returns a function that gives the error of each record of an atomic call that has failed with err.
// If one record is at fault, it gets the cause and the others get ErrAborted. That error says that a record is
// not stored, so after an attempt that may have been stored they all get the cause. err may be nil.
func Blame(err *messages.Error) func(index int) *messages.Error {
	var fault *driver.RecordError
	if err == nil || err.Outcome != messages.NotApplied || !errors.As(err.Cause, &fault) {
		return func(int) *messages.Error { return err }
	}
	aborted := *err
	aborted.Cause, aborted.Last = fmt.Errorf("%w: record %d of the call: %s", messages.ErrAborted, fault.Index, fault.Err.Error()), nil
	return func(index int) *messages.Error {
		if index == fault.Index {
			return err
		}
		return &aborted
	}
}

// DeliverOne gives one entry its result. Its latency is left to the caller, who can measure many at once.
func (o *Outlet) DeliverOne(e *batching.Entry, r batching.Resolution, err *messages.Error) {
	alone := batching.NewBatch(&batching.Header{}, 0)
	alone.Add(e)
	o.deliver(alone, r, err)
}

// deliverApart delivers a batch entry by entry, with the records that a combined entry stands for in its place.
func (o *Outlet) deliverApart(b *batching.Batch, whole batching.Resolution, err *messages.Error) {
	defer b.Recycle()
	for i, e := range b.Entries {
		r := whole
		if r.Offset >= 0 {
			r.Offset += int64(i)
		}
		if r.Answers != nil {
			r.Answers = r.Answers[i : i+1]
		}
		if !e.Flags.Has(batching.Combined) {
			o.DeliverOne(&e, r, err)
			continue
		}
		var answers []driver.Answer
		if r.Answers != nil {
			answers = r.Answers[0].Parts
		}
		records, errorOf := driver.PartsOf(e.Record), Blame(err)
		for n, record := range records {
			part := batching.Entry{Record: record, Caller: e.Caller, Ticket: e.Ticket + int64(n), Flags: e.Flags &^ batching.Combined}
			if n == len(records)-1 {
				part.Epoch, part.Size, part.Cost = e.Epoch, e.Size, e.Cost
			}
			r.Answers = nil
			if answers != nil {
				r.Answers = answers[n : n+1]
			}
			o.DeliverOne(&part, r, errorOf(n))
		}
	}
}
