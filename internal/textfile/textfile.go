// Package textfile reads the text that people save: UTF-8 with or without a
// byte-order mark, and UTF-16 with one. Other bytes pass unchanged.
package textfile

import (
	"bytes"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ByteOrderMark also turns up at the start of a later line, where files were joined end to end.
const ByteOrderMark = "\uFEFF"

// NewReader returns the input as UTF-8, without the mark at its start.
func NewReader(input io.Reader) io.Reader {
	return transform.NewReader(input, &decoder{Transformer: unicode.BOMOverride(transform.Nop)})
}

// Read returns a whole file as UTF-8, without a mark at the start of any line.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(NewReader(file))
	return bytes.ReplaceAll(text, []byte("\n"+ByteOrderMark), []byte("\n")), err
}

// A decoder keeps BOMOverride from waiting for three bytes when the first cannot
// begin a mark. A typed line of one letter would otherwise get no answer.
type decoder struct {
	transform.Transformer
	started bool
}

func (d *decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	unmarked := !d.started && len(src) > 0 && src[0] < utf8.RuneSelf
	d.started = d.started || len(src) > 0
	return d.Transformer.Transform(dst, src, atEOF || unmarked)
}
