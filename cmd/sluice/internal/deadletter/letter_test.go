package deadletter

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

// The golden file never changes: users keep such files. A new version gets a file of its own.
const golden = "testdata/version1.jsonl"

var goldenLetters = []Letter{
	{Line: 2, Outcome: NotApplied, Cause: "the disk is locked", KeyMember: "id", Text: []byte(" {\"id\":\"é\\u00e9\",\t\"html\":\"<&>\"}\r")},
	{Line: 3, Outcome: Unknown, Cause: "no answer\nin time", Text: []byte("[1]")},
	{Line: 5, Outcome: Bad, Cause: "not UTF-8", Text: []byte("\"caf\xe9\x00\"")},
	{Line: 8, Part: 1, Outcome: Bad, Cause: "too long", Text: []byte("123")},
	{Line: 8, Part: 2, Outcome: Bad, Cause: "too long", Text: []byte{}},
}

func encodeAll(t testing.TB, letters ...Letter) []byte {
	var file bytes.Buffer
	for _, letter := range letters {
		require.NoError(t, Write(&file, letter))
	}
	return file.Bytes()
}

func decodeAll(file []byte) (letters []Letter, _ error) {
	lines := jsonl.NewReader(bytes.NewReader(file), "")
	lines.Limit = MaxSize
	for {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return letters, nil
		}
		letter, damage := Decode(line)
		if err = errors.Join(err, damage); err != nil {
			return letters, err
		}
		letters = append(letters, letter)
	}
}

func TestVersion1IsWrittenAndReadAsInItsGoldenFile(t *testing.T) {
	file, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(file), string(encodeAll(t, goldenLetters...)))
	assert.True(t, Is(file))
	letters, err := decodeAll(file)
	require.NoError(t, err)
	assert.Equal(t, goldenLetters, letters)
}

func TestMembersOfALaterReleaseAreIgnored(t *testing.T) {
	letters, err := decodeAll([]byte(`{"new":[1],"text":"1","outcome":"bad","line":1,"sluice_dead_letter":1}`))
	require.NoError(t, err)
	assert.Equal(t, []Letter{{Line: 1, Outcome: Bad, Text: []byte("1")}}, letters)
}

func TestADamagedLetterSaysWhatIsWrong(t *testing.T) {
	const start = `{"sluice_dead_letter":1,"line":1,`
	for line, want := range map[string]string{
		`{"id":1}`: "it has no version",
		`[1]`:      "it has no version",
		`{"sluice_dead_letter":3,"line":"other"}`:             "its version is 3, and this sluice reads versions 1 and 2",
		`{"sluice_dead_letter":1,"text":"1"}`:                 "count from 1",
		start + `"outcome":"bad","te`:                         "not one JSON value",
		start + `"text":"1"}`:                                 `"outcome" must be`,
		start + `"outcome":"applied","text":"1"}`:             `not "applied"`,
		start + `"outcome":"bad"}`:                            `either "text" or "base64"`,
		start + `"outcome":"bad","text":{"id":1}}`:            "cannot unmarshal object",
		start + `"outcome":"bad","base64":"!"}`:               "illegal base64",
		start + `"outcome":"bad","text":"1","base64":"MQ=="}`: `either "text" or "base64"`,
	} {
		_, err := decodeAll([]byte(line))
		assert.ErrorContains(t, err, want, line)
	}
}

func FuzzAnyLineComesBackByteForByte(f *testing.F) {
	for _, letter := range goldenLetters {
		f.Add(letter.Text, letter.Cause)
	}
	f.Add([]byte("\uFEFF\u2028\uFFFD"), "\xff")
	f.Fuzz(func(t *testing.T, text []byte, cause string) {
		file := encodeAll(t, Letter{Line: 1, Outcome: Bad, Cause: cause, Text: text})
		require.True(t, utf8.Valid(file))
		letters, err := decodeAll(file)
		require.NoError(t, err)
		require.Len(t, letters, 1)
		require.Equal(t, string(text), string(letters[0].Text))
	})
}

func FuzzDecode(f *testing.F) {
	for line := range strings.Lines(string(encodeAll(f, goldenLetters...))) {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		letters, _ := decodeAll(file)
		again, err := decodeAll(encodeAll(t, letters...))
		require.NoError(t, err)
		require.Equal(t, letters, again)
	})
}

func TestALongLineComesBackByteForByteAndIsNotBlownUpByEscapes(t *testing.T) {
	for _, unit := range []string{"é€\"", "\x00", "\xff"} {
		letter := Letter{Line: 1, Outcome: Bad, Form: Cells, File: "a.csv", Text: []byte(strings.Repeat(unit, 2*chunk+1))}
		file := encodeAll(t, letter)
		assert.True(t, bytes.HasPrefix(file, []byte(opening+"2,")), "a reader of version 1 must not take it for JSON")
		assert.Less(t, len(file), 2*len(letter.Text))
		letters, err := decodeAll(file)
		require.NoError(t, err)
		assert.True(t, assert.ObjectsAreEqual([]Letter{letter}, letters), "%q", unit)
	}
}
