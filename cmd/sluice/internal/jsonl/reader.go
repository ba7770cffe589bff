// Package jsonl reads JSON Lines, and says what is wrong with each bad line.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/textfile"
)

// MaxLine is the size of the longest line that is accepted, without its ending.
const MaxLine = 16 << 20

// Why a line is bad. The error of a Line wraps one of these.
var (
	ErrTooLong   = fmt.Errorf("longer than the limit of %d MiB", MaxLine>>20)
	ErrNotUTF8   = errors.New("not UTF-8")
	ErrNotJSON   = errors.New("not one JSON value")
	ErrArray     = errors.New("an array of objects, not one record; jq -c '.[]' puts each on a line")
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
	// Part counts from 1 the pieces in which an overlong line comes, and is 0 for any other.
	Part int
	// More is set on each of those pieces but the last.
	More bool
}

// A Reader holds one line at a time, and never much more than its limit of it.
type Reader struct {
	// Limit is the size of the longest line that comes whole. It starts as MaxLine.
	Limit int

	input     *bufio.Reader
	keyMember string
	number    int64
	part      int
	midLine   bool
	buffer    []byte
	// readAhead is the second line, if checking the format needed it.
	readAhead *Line
}

// NewReader returns a Reader that takes each line's key from the
// member at the path keyMember, unless that is empty.
func NewReader(input io.Reader, keyMember string) *Reader {
	return &Reader{Limit: MaxLine, input: bufio.NewReader(textfile.NewLineReader(input)), keyMember: keyMember}
}

// Next returns the next line, good or bad, and io.EOF after the last. Any error ends the input.
func (r *Reader) Next() (Line, error) {
	if line := r.readAhead; line != nil {
		r.readAhead = nil
		return *line, nil
	}
	first := r.number == 0
	line, err := r.next()
	if first && err == nil {
		err = r.checkFormat(line)
	}
	return line, err
}

func (r *Reader) next() (Line, error) {
	for {
		continued := r.midLine
		text, err := r.read()
		if err != nil {
			return Line{}, err
		}
		if !continued {
			r.number, r.part = r.number+1, 0
			text = bytes.TrimPrefix(text, []byte(textfile.ByteOrderMark))
		}
		if continued || len(text) > r.Limit {
			r.part++
			return Line{Number: r.number, Text: bytes.Clone(text), Err: ErrTooLong, Part: r.part, More: r.midLine}, nil
		}
		if len(bytes.TrimSpace(text)) > 0 {
			key, err := Parse(text, r.keyMember)
			return Line{Number: r.number, Text: bytes.Clone(text), Key: key, Err: err}, nil
		}
	}
}

// read returns the rest of a line without its ending, or else more of it than the limit, and sets midLine.
func (r *Reader) read() ([]byte, error) {
	r.buffer = r.buffer[:0]
	for {
		piece, err := r.input.ReadSlice('\n')
		r.buffer = append(r.buffer, piece...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			// The last byte goes back, as it may be the CR of the line's ending.
			if last := len(r.buffer) - 1; last > len(textfile.ByteOrderMark)+r.Limit {
				r.midLine = true
				return r.buffer[:last], r.input.UnreadByte()
			}
		case err == nil, errors.Is(err, io.EOF) && len(r.buffer) > 0:
			r.midLine = false
			return bytes.TrimSuffix(bytes.TrimSuffix(r.buffer, []byte("\n")), []byte("\r")), nil
		default:
			return nil, err
		}
	}
}
