package put

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/get"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

var errRawRow = errors.New("a row that could not be read; repair it, and load it under its header")

// A place is what a message says before a number, such as "line" or "a.json element".
type place struct{ file, unit string }

func (p place) String() string { return strings.TrimPrefix(p.file+" "+p.unit, " ") }

func (p place) compare(other place) int { return strings.Compare(p.file, other.file) }

// An entry is a line to put: one of the input, or the one inside a dead letter.
// Its Number is always that in the input, and its Err says why it is not sent.
type entry struct {
	jsonl.Line
	at place
	// sequence counts the entries of all inputs from 1. A checkpoint knows the entry by it.
	sequence  int64
	form      deadletter.Form
	keyMember string
	// origin is its number in the input that it first came from, and originFile names that input among several.
	origin     int64
	originFile string
	// maybeStored says that an earlier run left its outcome unknown.
	maybeStored bool
	// continues says that it is a later piece of the same overlong line as the entry before it.
	continues bool
	// blank says that it holds no record.
	blank bool
}

func (e *entry) follow(previous *entry) {
	e.sequence = previous.sequence + 1
	e.continues = e.Part > 1 && previous.Part > 0 && previous.origin == e.origin
}

func (j Job) entryOf(line jsonl.Line, format input.Format, at place) (*entry, error) {
	if j.Replay {
		return j.replayed(line, at)
	}
	e := &entry{Line: line, at: at, keyMember: j.KeyMember, origin: line.Number, originFile: at.file}
	switch {
	case errors.Is(line.Err, input.ErrRow):
		e.form = deadletter.RawRow
	case format == input.CSV || format == input.TSV:
		e.form = deadletter.Cells
	case format == input.Get:
		e.form = deadletter.Get
	}
	return e, nil
}

// replayed ends the job at a damaged letter, which can be neither sent nor kept: its outcome is in doubt.
func (j Job) replayed(line jsonl.Line, at place) (*entry, error) {
	letter, err := deadletter.Decode(line)
	if err != nil {
		return nil, fmt.Errorf("line %d is no dead letter: %w", line.Number, err)
	}
	e := &entry{
		Line:        jsonl.Line{Number: line.Number, Text: letter.Text, Part: letter.Part},
		at:          at,
		form:        letter.Form,
		keyMember:   cmp.Or(j.KeyMember, letter.KeyMember),
		origin:      letter.Line,
		originFile:  letter.File,
		maybeStored: letter.Outcome == deadletter.Unknown,
	}
	switch {
	case e.maybeStored && !j.ReplayUnknown:
		e.Err = errWithheld
	case e.Part > 0 || len(e.Text) > jsonl.MaxLine:
		e.Err = jsonl.ErrTooLong
	case e.form == deadletter.RawRow:
		e.Err = errRawRow
	default:
		e.Key, e.Err = jsonl.Parse(e.Text, e.keyMember)
	}
	return e, nil
}

// recordOf returns what to send for a good line.
func (j Job) recordOf(e *entry) (r *sluice.Record, err error) {
	r = new(sluice.Record)
	switch c := j.Columns; {
	case e.form == deadletter.Get:
		r, err = get.Parse(e.Text, c)
	case c == nil || e.keyMember != "" && jsonl.IsKeyValue(c):
		r.Key, r.Value = e.Key, e.Text
	case e.form == deadletter.Cells:
		r.Fields, err = jsonl.Cells(e.Text, c)
	default:
		r.Fields, err = jsonl.Columns(e.Text, c)
	}
	if err != nil {
		return nil, err
	}
	r.Table, r.Tag = j.Table, e
	return r, nil
}
