package jsonl

import (
	"bytes"
	"errors"
	"io"
	"strings"
)

// What JSON Lines is mistaken for. These errors end the input before its first line.
var (
	ErrOneArray = errors.New("the input is one JSON array, not JSON Lines; jq -c '.[]' puts each element on a line")
	ErrIndented = errors.New("the input is indented JSON, not JSON Lines; jq -c . puts each value on a line")
	ErrTable    = errors.New("the input looks like CSV or TSV, not JSON Lines")
	ErrBinary   = errors.New("the input is binary, or UTF-16 without a byte-order mark")
)

// checkFormat is given the first line. It refuses input whose lines are not its
// records, since some of them could pass for JSON values and would be stored.
//
// An array may also be the first of many rows, which only the next line can tell.
func (r *Reader) checkFormat(first Line) error {
	text := bytes.TrimSpace(first.Text)
	broken := errors.Is(first.Err, ErrNotJSON) || errors.Is(first.Err, ErrNotUTF8)
	ahead, _ := r.input.Peek(r.input.Buffered())
	switch {
	case (broken || first.Part > 0) && (bytes.IndexByte(text, 0) >= 0 || bytes.IndexByte(ahead, 0) >= 0):
		return ErrBinary
	case string(text) == "{", broken && text[0] == '{' && endsIn(text, "{[,") && isIndented(ahead):
		return ErrIndented
	case broken && text[0] != '{' && text[0] != '[' && !endsIn(text, "}]") && bytes.ContainsAny(text, ",;\t"):
		return ErrTable
	case !bytes.HasPrefix(text, []byte("[")):
		return nil
	case endsIn(text, "[,") || first.Part > 0 || startsArrayOfObjects(text):
		return ErrOneArray
	case broken:
		return nil
	}
	second, err := r.next()
	if errors.Is(err, io.EOF) {
		return ErrOneArray
	}
	r.readAhead = &second
	return err
}

// From returns the input from its first line on, after Next has returned that line with ErrOneArray.
func (r *Reader) From(first Line) io.Reader {
	if first.More {
		return io.MultiReader(bytes.NewReader(first.Text), r.input)
	}
	return io.MultiReader(bytes.NewReader(first.Text), strings.NewReader("\n"), r.input)
}

func endsIn(text []byte, chars string) bool { return strings.IndexByte(chars, text[len(text)-1]) >= 0 }

func isIndented(text []byte) bool { return len(text) > 0 && (text[0] == ' ' || text[0] == '\t') }

func startsArrayOfObjects(text []byte) bool {
	elements, isArray := bytes.CutPrefix(bytes.TrimSpace(text), []byte("["))
	return isArray && bytes.HasPrefix(bytes.TrimSpace(elements), []byte("{"))
}
