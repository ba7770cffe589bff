package input

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/internal/textfile"
)

// maxRow is lower than the limit for JSON, because encoding/csv takes 40 bytes for each delimiter in a row.
const maxRow = 1 << 20

// ErrRow is wrapped by the error of a row that makes no object. Its Text is the row as it was written.
var ErrRow = errors.New("the row cannot be read")

var (
	errCodePage = rowError("not UTF-8, so perhaps a legacy code page; save the file as CSV UTF-8")
	errRagged   = rowError("the row does not match the header")
	errRepeated = rowError("the row repeats the header")
	errQuote    = rowError("a cell has a quote, but is not in quotes")
	errLongRow  = fmt.Errorf("the row is longer than the limit of %d MiB; a quote may not be closed", maxRow>>20)
)

type rowError string

func (e rowError) Error() string { return string(e) }

func (rowError) Is(target error) bool { return target == ErrRow }

// A table reads CSV or TSV, and makes a JSON object of strings of each row.
type table struct {
	window    *window
	reader    *csv.Reader
	names     []string
	keyMember string
	// line is where the next row starts, or the blank lines before it.
	line int64
	// doubts counts the rows that are yet to show that a header of one name is no title.
	doubts int
}

// A row's raw text is valid until the next is read.
type row struct {
	line  int64
	cells []string
	raw   []byte
	err   error
}

func newTable(input io.Reader, options Options) (*table, error) {
	text := bufio.NewReader(textfile.NewLineReader(input))
	first, err := firstRow(text)
	if err != nil {
		return nil, err
	}
	delimiter, start, err := findDelimiter(first, options.Format)
	if err != nil {
		return nil, err
	}
	w := &window{input: io.MultiReader(bytes.NewReader(start), text), limit: maxRow}
	t := &table{window: w, reader: csv.NewReader(w), keyMember: options.KeyMember, line: 1}
	t.reader.Comma, t.reader.FieldsPerRecord, t.reader.ReuseRecord = cmp.Or(delimiter, ','), -1, true
	if delimiter == 0 && options.Format == TSV {
		t.reader.Comma = '\t'
	}
	header, err := t.read()
	if err != nil {
		return nil, err
	}
	t.names, err = namesOf(header.cells)
	if err = cmp.Or(header.err, err); err == nil && t.keyMember != "" && !slices.Contains(t.names, t.keyMember) {
		err = fmt.Errorf("the header has no column %q for the key, only %q", t.keyMember, t.names)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", header.line, err)
	}
	if len(t.names) == 1 && !sepLine.Match(first) {
		t.doubts = Preview
	}
	return t, nil
}

// read returns the next row that is not empty.
func (t *table) read() (row, error) {
	for {
		cells, err := t.reader.Read()
		passed := t.window.advance(t.reader.InputOffset())
		raw := bytes.TrimLeft(passed, "\r\n")
		r := row{line: t.line + lineEnds(passed[:len(passed)-len(raw)]), cells: cells, raw: bytes.TrimRight(raw, "\r\n")}
		t.line += lineEnds(passed)
		switch {
		case errors.Is(err, io.EOF):
			return r, io.EOF
		case errors.Is(err, errWindowFull), len(raw) > maxRow:
			return r, fmt.Errorf("line %d: %w", r.line, errLongRow)
		case errors.Is(err, csv.ErrQuote):
			return r, fmt.Errorf("line %d: a quoted cell is not closed, or has more behind its closing quote", r.line)
		case errors.Is(err, csv.ErrBareQuote):
			// TSV from a database has no quoting, so there a quote inside a cell is text.
			r.cells = strings.Split(string(r.raw), "\t")
			if t.reader.Comma != '\t' || slices.ContainsFunc(r.cells, func(cell string) bool { return strings.HasPrefix(cell, `"`) }) {
				r.err = errQuote
			}
			return r, nil
		case err != nil || filled(cells) > 0:
			return r, err
		}
	}
}

func lineEnds(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }

func (t *table) next() (jsonl.Line, error) {
	r, err := t.read()
	if err != nil {
		return jsonl.Line{}, err
	}
	if t.doubts > 0 && delimitersIn(bytes.TrimRight(r.raw, delimiters)) != nil {
		return jsonl.Line{}, fmt.Errorf(`line %d has several cells, but the header has only %q; remove a title above the header, or add a first line such as "sep=,"`, r.line, t.names[0])
	}
	t.doubts--
	if err := t.check(r); err != nil {
		return jsonl.Line{Number: r.line, Text: bytes.Clone(r.raw), Err: err}, nil
	}
	line := jsonl.Line{Number: r.line, Text: t.object(r.cells)}
	if t.keyMember != "" {
		line.Key = []byte(r.cells[slices.Index(t.names, t.keyMember)])
	}
	return line, nil
}

func (t *table) check(r row) error {
	switch {
	case !utf8.Valid(r.raw):
		return errCodePage
	case r.err != nil:
		return r.err
	case len(r.cells) < len(t.names) || filled(r.cells) > len(t.names):
		return fmt.Errorf("%w: it has %d cells for %d names", errRagged, len(r.cells), len(t.names))
	case len(t.names) > 1 && strings.TrimPrefix(r.cells[0], textfile.ByteOrderMark) == t.names[0] && slices.Equal(r.cells[1:len(t.names)], t.names[1:]):
		return errRepeated
	default:
		return nil
	}
}

// object keeps the order of the columns, which a map would lose.
func (t *table) object(cells []string) []byte {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	write := func(before byte, text string) {
		object.WriteByte(before)
		_ = encoder.Encode(text) // a string always fits a buffer
		object.Truncate(object.Len() - len("\n"))
	}
	before := byte('{')
	for i, name := range t.names {
		write(before, name)
		write(':', cells[i])
		before = ','
	}
	return append(object.Bytes(), '}')
}
