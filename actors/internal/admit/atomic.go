package admit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

var (
	errAtomicGet = errors.New("a get cannot be part of an atomic call")
	errTwoRows   = errors.New("an atomic call must be to one row of one table, since this client has no transactions")
)

// submitAtomic admits the records as one call, or refuses them all.
func (f *feeder) submitAtomic(records []*messages.Record, budget locator.Budget) {
	if len(records) == 0 {
		return
	}
	defer f.untold.tell()
	first := f.tickets
	f.tickets, f.waited = f.tickets+int64(len(records)), false
	a := f.newAdmission(budget)
	a.begin(records[0], first)
	a.call = records
	refusal := f.admit(&a)
	if refusal == nil {
		return
	}
	errorOf := deliver.Blame(refusal)
	for i, r := range records {
		if i > 0 {
			a.refusedAs.Add(1)
		}
		own := *errorOf(i)
		if r != nil {
			own.Table = r.Table
		}
		a.begin(r, first+int64(i))
		f.refuse(&a, &own)
	}
}

// priceCall checks the records of a.call, and sets the entry's cost and deadline to theirs together.
func (a *admission) priceCall() error {
	if a.NotAtomic != nil {
		return a.NotAtomic
	}
	var total int64
	deadline := a.budget.End
	for i, r := range a.call {
		cost, err := a.memoryCost(r, a.retained())
		if err == nil && r.Op == messages.Get {
			err = errAtomicGet
		}
		if err != nil {
			return &driver.RecordError{Index: i, Err: err}
		}
		total, deadline = total+int64(cost), min(deadline, a.deadlineOf(r))
	}
	a.entry.Cost, a.entry.Deadline = int32(min(total, a.largest+1)), deadline
	if a.charge() > a.largest {
		return fmt.Errorf("%w: the call takes more than the %d bytes that the memory limit allows one call", messages.ErrTooLarge, a.largest)
	}
	if a.transactions == nil {
		return a.combineRow()
	}
	return nil
}

// charge returns the memory that the admission needs.
func (a *admission) charge() int64 {
	cost := int64(a.entry.Cost)
	if a.call != nil && a.transactions != nil {
		cost += copiesCost(cost)
	}
	return cost
}

// combineRow makes the entry stand for all records of a.call, which must be for one row.
func (a *admission) combineRow() error {
	first := a.call[0]
	for i, r := range a.call {
		if !bytes.Equal(r.Key, first.Key) || a.TableName(r.Table) != a.TableName(first.Table) {
			return &driver.RecordError{Index: i, Err: errTwoRows}
		}
	}
	a.entry.Record = driver.Combine(slices.Clone(a.call)) // A stream uses its slice again.
	a.entry.Flags |= batching.Combined
	return nil
}
