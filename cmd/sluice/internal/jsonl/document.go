package jsonl

import (
	"bytes"
	"errors"
	"io"
)

// What JSON Lines is mistaken for. These errors end the input before its first line.
var (
	ErrOneArray = errors.New("the input is one JSON array, not JSON Lines; jq -c '.[]' puts each element on a line")
	ErrIndented = errors.New("the input is indented JSON, not JSON Lines; jq -c . puts each value on a line")
)

// checkFormat is given the first line. It refuses input whose lines are not its
// records, since some of them could pass for JSON values and would be stored.
//
// An array may also be the first of many rows, which only the next line can tell.
func (r *Reader) checkFormat(first Line) error {
	switch text := bytes.TrimSpace(first.Text); {
	case string(text) == "{":
		return ErrIndented
	case !bytes.HasPrefix(text, []byte("[")):
		return nil
	case string(text) == "[" || first.Part > 0 || startsArrayOfObjects(text):
		return ErrOneArray
	case errors.Is(first.Err, ErrNotJSON) || errors.Is(first.Err, ErrNotUTF8):
		return nil
	}
	second, err := r.next()
	if errors.Is(err, io.EOF) {
		return ErrOneArray
	}
	r.readAhead = &second
	return err
}

func startsArrayOfObjects(text []byte) bool {
	elements, isArray := bytes.CutPrefix(bytes.TrimSpace(text), []byte("["))
	return isArray && bytes.HasPrefix(bytes.TrimSpace(elements), []byte("{"))
}
