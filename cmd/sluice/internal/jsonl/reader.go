// Package jsonl reads JSON Lines, and says what is wrong with each bad line.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the size of the longest line that is accepted, without its ending.
const MaxLine = 16 << 20

// byteOrderMark also turns up in mid-stream, where files were joined end to end.
const byteOrderMark = "\uFEFF"

// Why a line is bad. The error of a Line wraps one of these.
var (
	ErrTooLong   = fmt.Errorf("longer than the limit of %d MiB", MaxLine>>20)
	ErrNotUTF8   = errors.New("not UTF-8")
	ErrNotJSON   = errors.New("not one JSON value")
	ErrNotObject = errors.New("not a JSON object")
	ErrNoKey     = errors.New("the key is missing")
	ErrKeyType   = errors.New("the key is not a string, a number or a boolean")
)

// A Line is a line that is not blank. The caller owns its bytes.
type Line struct {
	// Number counts from 1, blank lines included.
	Number int64
	// Text is the line without a byte-order mark and its ending.
	Text []byte
	// Key is nil unless the Reader was given a member to look for.
	Key []byte
	// Err says why the line is bad.
	Err error
}

// A Reader holds one line at a time, and never much more than MaxLine of it.
type Reader struct {
	input     *bufio.Reader
	keyMember string
	number    int64
	buffer    []byte
}

// NewReader returns a Reader that takes each line's key from the top-level
// member keyMember, unless that is empty.
func NewReader(input io.Reader, keyMember string) *Reader {
	text := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	return &Reader{input: bufio.NewReader(text), keyMember: keyMember}
}

// Next returns the next line, good or bad, and io.EOF after the last.
func (r *Reader) Next() (Line, error) {
	for {
		text, err := r.readLine()
		if err != nil {
			return Line{}, err
		}
		r.number++
		if len(text) > MaxLine {
			return Line{Number: r.number, Err: ErrTooLong}, nil
		}
		if len(bytes.TrimSpace(text)) > 0 {
			key, err := parse(text, r.keyMember)
			return Line{Number: r.number, Text: bytes.Clone(text), Key: key, Err: err}, nil
		}
	}
}

// readLine consumes a whole line, but keeps only enough of an overlong one to tell that it is.
func (r *Reader) readLine() ([]byte, error) {
	const keep = len(byteOrderMark) + MaxLine + len("\r\n")
	r.buffer = r.buffer[:0]
	for {
		piece, err := r.input.ReadSlice('\n')
		if len(r.buffer) <= keep {
			r.buffer = append(r.buffer, piece...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(r.buffer) > 0:
			line := bytes.TrimPrefix(r.buffer, []byte(byteOrderMark))
			line = bytes.TrimSuffix(line, []byte("\n"))
			return bytes.TrimSuffix(line, []byte("\r")), nil
		default:
			return nil, err
		}
	}
}
