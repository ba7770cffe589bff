package jsonl

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readAll(t *testing.T, r *Reader) []Line {
	t.Helper()
	var lines []Line
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		require.NoError(t, err)
		lines = append(lines, line)
	}
}

func TestLinesKeepTheirBytesAndTheirNumbers(t *testing.T) {
	for name, test := range map[string]struct {
		input string
		want  map[int64]string
	}{
		"nothing":                 {"", map[int64]string{}},
		"only a byte-order mark":  {"\uFEFF", map[int64]string{}},
		"no final line ending":    {"1\n2", map[int64]string{1: "1", 2: "2"}},
		"CRLF":                    {"1\r\n2\r\n", map[int64]string{1: "1", 2: "2"}},
		"blank lines":             {"\n1\n \t\r\n\n2\n\n", map[int64]string{2: "1", 5: "2"}},
		"joined files with marks": {"\uFEFF1\n\uFEFF2\n", map[int64]string{1: "1", 2: "2"}},
		"UTF-16 with its mark":    {"\xff\xfe\"\x00\xe9\x00\"\x00\r\x00\n\x00", map[int64]string{1: `"é"`}},
		"rows that are arrays":    {"[1,{}]\n\n[2]\n[]", map[int64]string{1: "[1,{}]", 3: "[2]", 4: "[]"}},
		"spaces and escapes":      {` { "a" : "\u00e9<é" } ` + "\n", map[int64]string{1: ` { "a" : "\u00e9<é" } `}},
	} {
		t.Run(name, func(t *testing.T) {
			got := map[int64]string{}
			for _, line := range readAll(t, NewReader(iotest.OneByteReader(strings.NewReader(test.input)), "")) {
				require.NoError(t, line.Err)
				assert.Nil(t, line.Key)
				got[line.Number] = string(line.Text)
			}
			assert.Equal(t, test.want, got)
		})
	}
}

func TestAKeyIsAStringsTextOrAScalarAsWritten(t *testing.T) {
	for input, want := range map[string]string{
		`{"id":"caf\u00e9\n"}`:             "café\n",
		`{"id":""}`:                        "",
		`{"id": 1.50e3 }`:                  "1.50e3",
		`{"id":-12345678901234567890123}`:  "-12345678901234567890123",
		`{"id":false}`:                     "false",
		`{"in":{"id":1},"id":2,"ID":3}`:    "2",
		`{"\u0069d":"named with escapes"}`: "named with escapes",
	} {
		line, err := NewReader(strings.NewReader(input), "id").Next()
		require.NoError(t, err)
		require.NoError(t, line.Err, input)
		assert.NotNil(t, line.Key, input)
		assert.Equal(t, want, string(line.Key), input)
	}
}

func TestABadLineSaysWhyAndTheNextIsRead(t *testing.T) {
	for input, want := range map[string]string{
		`{"id":`:              "not one JSON value: unexpected end of JSON input",
		`{"id":1}{"id":2}`:    "not one JSON value: invalid character '{' after top-level value",
		"{\"id\":\"\xe9\"}":   "not UTF-8",
		"\uFEFF\"\xe9\"":      "not UTF-8",
		`null`:                `not a JSON object: it is null, which has no member "id"`,
		` [1]`:                `not a JSON object: it is an array, which has no member "id"`,
		`{"in":{"id":1}}`:     `the key is missing: no top-level member "id"`,
		`{"id":null}`:         `the key is not a string, a number or a boolean: "id" is null`,
		`{"id":{"deeper":1}}`: `the key is not a string, a number or a boolean: "id" is an object`,
	} {
		lines := readAll(t, NewReader(strings.NewReader(input+"\n{\"id\":7}\n"), "id"))
		require.Len(t, lines, 2)
		assert.EqualError(t, lines[0].Err, want)
		assert.Equal(t, Line{Number: 2, Text: []byte(`{"id":7}`), Key: []byte("7")}, lines[1])
	}
}

func TestOneJSONDocumentIsRefusedBeforeItsFirstLine(t *testing.T) {
	for name, test := range map[string]struct {
		input string
		want  error
	}{
		"objects on one line": {`[{"id":1},{"id":2}]`, ErrOneArray},
		"numbers on one line": {"\uFEFF\r\n [1, 2]\r\n\r\n", ErrOneArray},
		"nothing in it":       {"[]", ErrOneArray},
		"an element a line":   {"[{\"id\":1},\n{\"id\":2}\n]", ErrOneArray},
		"an indented array":   {"[\n  1,\n  2\n]", ErrOneArray},
		"an overlong array":   {"[" + strings.Repeat("1,", MaxLine) + "1]", ErrOneArray},
		"an indented object":  {"{\n  \"a\": [\n    1\n  ]\n}", ErrIndented},
	} {
		_, err := NewReader(strings.NewReader(test.input), "").Next()
		assert.ErrorIs(t, err, test.want, name)
	}
}

func TestAnArrayOfObjectsOnALaterLineIsBad(t *testing.T) {
	lines := readAll(t, NewReader(strings.NewReader("[]\n[ {}, {} ]\n{}"), ""))
	require.Len(t, lines, 3)
	assert.ErrorIs(t, lines[1].Err, ErrArray)
	assert.NoError(t, lines[2].Err)
}

func TestALinePastTheLimitIsRefusedWithoutBeingHeld(t *testing.T) {
	longest := strings.Repeat("7", MaxLine)
	var parts []io.Reader
	for _, part := range []string{longest, "\r\n", longest, "7\n", longest, longest, longest, "\n", "1\n"} {
		parts = append(parts, strings.NewReader(part))
	}
	r := NewReader(io.MultiReader(parts...), "")
	lines := readAll(t, r)
	sizes := map[int64]int{}
	for _, line := range lines {
		sizes[line.Number] += len(line.Text)
	}
	assert.Equal(t, map[int64]int{1: MaxLine, 2: MaxLine + 1, 3: 3 * MaxLine, 4: 1}, sizes)
	require.Len(t, lines, 6)
	assert.NoError(t, lines[0].Err)
	for i, part := range []int{1, 1, 2, 3} {
		assert.ErrorIs(t, lines[1+i].Err, ErrTooLong)
		assert.Equal(t, part, lines[1+i].Part)
	}
	assert.Equal(t, Line{Number: 4, Text: []byte("1")}, lines[5])
	assert.Less(t, cap(r.buffer), 2*MaxLine)
}

func TestALineCutShortByAReadErrorIsNotReturned(t *testing.T) {
	broken := errors.New("broken")
	r := NewReader(io.MultiReader(strings.NewReader("123\n45"), iotest.ErrReader(broken)), "")
	_, err := r.Next()
	require.NoError(t, err)
	_, err = r.Next()
	assert.ErrorIs(t, err, broken)
}
