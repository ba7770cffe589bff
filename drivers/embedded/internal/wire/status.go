package wire

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A Status is a server's answer about a batch, a record or a query.
type Status uint8

const (
	OK Status = iota
	Duplicate
	NotHere
	Moved
	NodeDiskLocked
	QueueFull
	DiskLocked
	Pressure
	Busy
	Unavailable
	OverQuota
	Expired
	BatchTooLarge
	BatchInvalid
	OutOfSequence
	Fenced
	RecordInvalid
	RowTooLarge
	NotAnInteger
	AnswerFull
	NoSuchTable
	LookupRefused
	NoTransaction
	ConditionFailed
	NotComparable
	StaleGeneration
)

type meaning struct {
	action   driver.Action
	err      error
	reason   messages.Reason
	scope    messages.Scope
	evidence driver.Evidence
}

func retry(text string, reason messages.Reason, scope messages.Scope) meaning {
	return meaning{action: driver.Retry, err: errors.New(text), reason: reason, scope: scope}
}

var meanings = [...]meaning{
	OK:             {action: driver.Done},
	Duplicate:      {action: driver.Done},
	NotHere:        {action: driver.Retry, err: errors.New("bucket is not served here"), evidence: driver.NotHere},
	Moved:          {action: driver.Retry, err: errors.New("bucket has moved"), evidence: driver.Moved},
	NodeDiskLocked: retry("node's disk is locked", messages.ReasonDisk, messages.ScopeNode),
	QueueFull:      retry("call queue is full", messages.ReasonBusy, messages.ScopeNode),
	DiskLocked:     retry("bucket's disk is locked", messages.ReasonDisk, messages.ScopeBucket),
	Pressure:       retry("storage is under pressure", messages.ReasonPressure, messages.ScopeBucket),
	Busy:           retry("bucket is busy", messages.ReasonBusy, messages.ScopeBucket),
	Unavailable:    retry("bucket is unavailable", messages.ReasonUnavailable, messages.ScopeBucket),
	OverQuota:      retry("table is over its quota", messages.ReasonQuota, messages.ScopeTable),
	Expired:        {action: driver.Retry, err: errors.New("request is older than its timeout")},
	BatchTooLarge:  {action: driver.Split, err: fmt.Errorf("%w for the table's batch limit", messages.ErrTooLarge)},
	BatchInvalid:   {action: driver.Split, err: errors.New("batch has an invalid record")},
	OutOfSequence:  {action: driver.OutOfSequence, err: errors.New("batch is out of sequence")},
	Fenced:         {action: driver.OutOfSequence, err: errors.New("producer is fenced")},
	RecordInvalid:  {action: driver.Fail, err: errors.New("record is invalid")},
	RowTooLarge:    {action: driver.Fail, err: fmt.Errorf("%w for its row", messages.ErrTooLarge)},
	NotAnInteger:   {action: driver.Fail, err: errors.New("column is not an integer")},
	AnswerFull:     {action: driver.Resend, err: errors.New("answer is full")},
	NoSuchTable:    {action: driver.Fail, err: messages.ErrNoSuchTable},
	LookupRefused:  {action: driver.Retry, err: errors.New("lookups are overloaded")},

	NoTransaction:   {action: driver.OutOfSequence, err: errors.New("bucket is in no open transaction of this producer")},
	ConditionFailed: {action: driver.Fail, err: messages.ErrConditionFailed},
	NotComparable:   {action: driver.Fail, err: errors.New("the embedded cluster compares a condition only with bytes, strings and integers")},
	StaleGeneration: {action: driver.Fail, err: driver.Permanent(errors.New("the member's generation is not its group's"))},
}

// Err returns nil for OK and Duplicate, and otherwise the reason for the refusal.
func (s Status) Err() error { return meanings[s].err }

func (s Status) String() string {
	switch s {
	case OK:
		return "ok"
	case Duplicate:
		return "duplicate"
	default:
		return s.Err().Error()
	}
}

// Answer returns what the status means for a record. A refusal never stores anything.
func (s Status) Answer() driver.Answer {
	if m := &meanings[s]; m.err != nil {
		return driver.Answer{Action: m.action, Outcome: messages.NotApplied, Err: m.err}
	}
	return driver.Answer{Action: driver.Done, Outcome: messages.Applied}
}

func (w *Writer) Status(s Status) { w.Int(int64(s)) }

func (r *Reader) Status() Status { return Status(r.Between(0, int64(len(meanings)-1))) }
