// Package deadletter keeps the lines that failed, in a form that can be replayed.
//
// The format is a promise: every later release must read what this one writes.
package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

// opening is how every letter of Write begins.
const opening = `{"sluice_dead_letter":`

// A Form says what a letter's text is.
type Form string

const (
	JSON   Form = ""      // the record's value, or its columns
	Cells  Form = "cells" // a row of CSV or TSV, as a JSON object of strings
	RawRow Form = "row"   // a row of CSV or TSV that could not be read, as it was written
	Get    Form = "get"   // a line of "sluice get"
)

// MaxSize bounds an encoded letter. Escapes can make a line six times as long.
const MaxSize = 7 * jsonl.MaxLine

// An Outcome says whether a failed line may be stored.
type Outcome string

const (
	Bad        Outcome = "bad"         // it was never sent
	NotApplied Outcome = "not_applied" // it is not stored and never will be
	Unknown    Outcome = "unknown"     // it may be stored
)

// A Letter is a line that failed.
type Letter struct {
	// Line is its number in the input that it first came from.
	Line int64 `json:"line"`
	// File names that input, if there were several.
	File string `json:"file,omitempty"`
	// Part counts from 1 the pieces of an overlong line, and is 0 for any other.
	Part      int     `json:"part,omitempty"`
	Outcome   Outcome `json:"outcome"`
	Cause     string  `json:"cause"`
	KeyMember string  `json:"key_field,omitempty"`
	Form      Form    `json:"form,omitempty"`
	Text      []byte  `json:"-"`
}

// version is 2 only where a reader of version 1, which knows no forms, would send the wrong record.
func (l Letter) version() int {
	if l.Form == JSON {
		return 1
	}
	return 2
}

// encoded is a Letter in the file. Each has the version, so that files can be filtered and joined.
type encoded struct {
	Version int `json:"sluice_dead_letter"`
	Letter
	UTF8   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

// Is reports whether a line starts as those of Write do.
func Is(line []byte) bool { return bytes.HasPrefix(line, []byte(opening)) }

// Decode returns the letter in a line that a jsonl.Reader with a Limit of MaxSize has read.
func Decode(line jsonl.Line) (Letter, error) {
	if line.Part > 0 {
		return Letter{}, fmt.Errorf("longer than the limit of %d MiB", MaxSize>>20)
	}
	if line.Err != nil {
		return Letter{}, line.Err
	}
	var e encoded
	err := json.Unmarshal(line.Text, &e)
	switch {
	case e.Version == 0:
		err = errors.New(`it has no version, an integer in the member "sluice_dead_letter"`)
	case e.Version != 1 && e.Version != 2:
		err = fmt.Errorf("its version is %d, and this sluice reads versions 1 and 2", e.Version)
	case err != nil:
	case e.Line < 1 || e.Part < 0:
		err = errors.New(`"line" and "part" count from 1`)
	case e.Outcome != Bad && e.Outcome != NotApplied && e.Outcome != Unknown:
		err = fmt.Errorf(`"outcome" must be %s, %s or %s, not %.100q`, Bad, NotApplied, Unknown, e.Outcome)
	case e.Form != JSON && e.Form != Cells && e.Form != RawRow && e.Form != Get:
		err = fmt.Errorf(`"form" must be %s, %s or %s, not %.100q`, Cells, RawRow, Get, e.Form)
	case (e.UTF8 == nil) == (e.Base64 == nil):
		err = errors.New(`it must have either "text" or "base64"`)
	case e.UTF8 != nil:
		e.Text = []byte(*e.UTF8)
	default:
		e.Text = e.Base64
	}
	return e.Letter, err
}
