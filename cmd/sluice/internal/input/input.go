// Package input reads the files that people load, and makes a line of JSON of each record.
package input

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

// A Format says how a file's text is divided into records.
type Format string

const (
	JSON Format = "json" // JSON Lines, or one array
	CSV  Format = "csv"
	TSV  Format = "tsv"
	Get  Format = "get" // the lines that "sluice get" prints
)

// FormatOf goes by a file's name, without the suffix of its compression.
func FormatOf(name string) Format {
	name = strings.ToLower(name)
	for _, suffix := range []string{".gz", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, suffix)
	}
	switch filepath.Ext(name) {
	case ".csv":
		return CSV
	case ".tsv", ".tab":
		return TSV
	default:
		return JSON
	}
}

// Preview is how many records show whether a table has a title and notes above its header.
const Preview = 20

// Options say how to read an input.
type Options struct {
	Format Format
	// KeyMember, unless empty, is the member or column that is the key.
	KeyMember string
	// Limit, unless 0, replaces jsonl.MaxLine for JSON Lines.
	Limit int
}

// A Reader holds one record at a time.
type Reader struct {
	// Unit is what the records' numbers count: "line", or the "element" of an array.
	Unit string

	next    func() (jsonl.Line, error)
	release func()
}

// NewReader reads as far as the first record, and fails if the input is of the wrong kind.
func NewReader(raw io.Reader, options Options) (*Reader, error) {
	text, release, err := unpack(raw)
	if err != nil {
		return nil, err
	}
	r := &Reader{Unit: "line", release: release}
	first, err := r.start(text, options)
	if err != nil && !errors.Is(err, io.EOF) {
		release()
		return nil, err
	}
	rest := r.next
	r.next = func() (jsonl.Line, error) {
		if err == nil {
			r.next = rest
		}
		return first, err
	}
	return r, nil
}

func (r *Reader) start(text io.Reader, options Options) (jsonl.Line, error) {
	if options.Format == CSV || options.Format == TSV {
		rows, err := newTable(text, options)
		if err != nil {
			return jsonl.Line{}, err
		}
		r.next = rows.next
		return r.next()
	}
	lines := jsonl.NewReader(text, options.KeyMember)
	if options.Limit > 0 {
		lines.Limit = options.Limit
	}
	r.next = lines.Next
	first, err := r.next()
	switch {
	case errors.Is(err, jsonl.ErrOneArray):
		r.Unit, r.next = "element", newArray(lines.From(first), options.KeyMember).next
		return r.next()
	case errors.Is(err, jsonl.ErrTable):
		return first, fmt.Errorf("%w; give --format csv", err)
	default:
		return first, err
	}
}

// Next returns the next record, good or bad, and io.EOF after the last. Any error ends the input.
func (r *Reader) Next() (jsonl.Line, error) { return r.next() }

// Close frees the decompressor. It leaves the input open.
func (r *Reader) Close() { r.release() }
