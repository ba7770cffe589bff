package input

import (
	"errors"
	"io"
)

var errWindowFull = errors.New("the record is too long")

// A window stands before a standard reader, which would hold a record of any size.
// It keeps the bytes of the record that is being read, and fails once they pass its limit.
type window struct {
	input io.Reader
	limit int
	start int64
	held  []byte
}

func (w *window) Read(p []byte) (int, error) {
	if len(w.held) > w.limit {
		return 0, errWindowFull
	}
	n, err := w.input.Read(p[:min(len(p), 64<<10)])
	w.held = append(w.held, p[:n]...)
	return n, err
}

// advance returns the bytes up to an offset in the input, and lets go of them.
func (w *window) advance(offset int64) []byte {
	passed := w.held[:offset-w.start]
	w.start, w.held = offset, w.held[len(passed):]
	return passed
}
