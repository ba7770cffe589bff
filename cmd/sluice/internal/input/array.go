package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

// An array reads the elements of a JSON array, or of several in a row, as the pages of an export are.
type array struct {
	window    *window
	decoder   *json.Decoder
	keyMember string
	number    int64
	inside    bool
}

func newArray(text io.Reader, keyMember string) *array {
	w := &window{input: text, limit: jsonl.MaxLine}
	return &array{window: w, decoder: json.NewDecoder(w), keyMember: keyMember}
}

func (a *array) next() (jsonl.Line, error) {
	element, err := a.element()
	a.number++
	switch {
	case errors.Is(err, io.EOF) && !a.inside:
		return jsonl.Line{}, io.EOF
	case errors.Is(err, io.EOF):
		err = errors.New("the array is not closed")
	case errors.Is(err, errWindowFull), len(element) > jsonl.MaxLine:
		err = jsonl.ErrTooLong
	}
	var compact bytes.Buffer
	if err == nil {
		err = json.Compact(&compact, element)
	}
	if err != nil {
		return jsonl.Line{}, fmt.Errorf("element %d: %w", a.number, err)
	}
	line := jsonl.Line{Number: a.number, Text: bytes.Clone(compact.Bytes())} // without the room that its indentation took
	line.Key, line.Err = jsonl.Parse(line.Text, a.keyMember)
	return line, nil
}

func (a *array) element() (element json.RawMessage, _ error) {
	for {
		a.window.advance(a.decoder.InputOffset())
		if a.inside && a.decoder.More() {
			err := a.decoder.Decode(&element)
			return element, err
		}
		bracket, err := a.decoder.Token()
		if err != nil {
			return nil, err
		}
		if !a.inside && bracket != json.Delim('[') {
			return nil, errors.New("there is more behind the end of the array")
		}
		a.inside = !a.inside
	}
}
