package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// readAll returns the text of each good record, and the number and the error of each bad one.
func readAll(raw io.Reader, options Options) (records []string, _ error) {
	r, err := NewReader(raw, options)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for {
		switch line, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return records, nil
		case err != nil:
			return records, err
		case line.Err != nil:
			records = append(records, fmt.Sprintf("%d: %v", line.Number, line.Err))
		default:
			records = append(records, string(line.Text))
		}
	}
}

func packed(t *testing.T, w io.WriteCloser, out *bytes.Buffer, text string) string {
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return out.String()
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	return packed(t, gzip.NewWriter(&out), &out, text)
}

func zstded(t *testing.T, text string) string {
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	return packed(t, w, &out, text)
}

func TestEveryWayToSaveTheSameRecordsGivesTheSameLines(t *testing.T) {
	const first, second = `{"id":"007","note":"é, <a>; \"b\"\nc"}`, `{"id":"1e3","note":""}`
	const clean = "id,note\n007,\"é, <a>; \"\"b\"\"\nc\"\n1e3,\n"
	with := func(delimiter string) string {
		return strings.NewReplacer("id,", "id"+delimiter, "7,", "7"+delimiter, "3,", "3"+delimiter).Replace(clean)
	}
	unicodeText, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(with("\t"), "\n", "\r\n"))
	require.NoError(t, err)
	for format, texts := range map[Format]map[string]string{
		CSV: {
			"clean":                  clean,
			"a mark and CRLF":        "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
			"semicolons":             with(";"),
			"a sep line":             "sep=:\r\n" + with(":"),
			"Unicode text":           unicodeText,
			"empty rows and columns": "\n,,,\nid,note,,\n007,\"é, <a>; \"\"b\"\"\nc\",,\n1e3,,,\n,,,\n\n",
			"gzip in two members":    gzipped(t, clean[:12]) + gzipped(t, clean[12:]),
		},
		TSV: {"tabs": with("\t"), "zstd": zstded(t, unicodeText)},
		JSON: {
			"lines":             first + "\n" + second,
			"lines with CR":     first + "\r" + second + "\r",
			"an array":          "[" + first + "," + second + "]",
			"an indented array": "\uFEFF[\r\n  " + strings.Replace(first, `,"`, ",\r\n  \"", 1) + ",\r\n  " + second + "\r\n]\r\n",
			"pages":             gzipped(t, "["+first+"]\n[]\n["+second+"]\n"),
		},
	} {
		for name, text := range texts {
			records, err := readAll(iotest.OneByteReader(strings.NewReader(text)), Options{Format: format, KeyMember: "id"})
			assert.NoError(t, err, name)
			assert.Equal(t, []string{first, second}, records, name)
		}
	}
}

func TestAnAmbiguousFileOrOneOfTheWrongKindIsRefusedBeforeItsFirstRecord(t *testing.T) {
	for format, wants := range map[Format]map[string]string{
		CSV: {
			"a,b,a\n1,2,3":       `line 1: columns 1 and 3 are both named "a"`,
			"sep=,\na,,b\n1,2,3": "line 2: column 2 has no name",
			"caf\xe9,b\n1,2":     "line 1: not UTF-8, so perhaps a legacy code page",
			"a,b;c\n1,2;3":       "line 1: the delimiter is unclear",
			"Sales\na;b\n1;2":    "line 2 has several cells",
			"a,b\n\"1,2\n3,4\n":  "line 2: a quoted cell is not closed",
			`{"a":1,"b":2}`:      "the input is JSON",
			"a\x00,\x00b\x00":    "binary, or UTF-16 without",
		},
		JSON: {
			"id,name\n1,ada\n":                 "looks like CSV or TSV, not JSON Lines; give --format csv",
			"{\"rows\": [\n  1\n]}":            "indented JSON",
			"PK\x03\x04\x14\x00":               "a workbook",
			gzipped(t, "PAR1\x15\x04"):         "a Parquet file",
			"\x89PNG\r\n\x1a\n\x00\x00":        "binary",
			gzipped(t, "{}\n")[:12]:            "the gzip data is cut short",
			zstdMagic + "\x00\xa0\x01\x00\x00": "the zstd window is larger",
		},
	} {
		for text, want := range wants {
			_, err := NewReader(strings.NewReader(text), Options{Format: format})
			assert.ErrorContains(t, err, want, "%q", text)
		}
	}
}

func TestABadRowNamesItsLineAndTheNextIsRead(t *testing.T) {
	records, err := readAll(strings.NewReader("a,b\n\"1\n1\",2\n\n3\n4,5,6\ncaf\xe9,7\n5\" nail,8\na,b\n9,10"), Options{Format: CSV})
	require.NoError(t, err)
	assert.Equal(t, []string{
		`{"a":"1\n1","b":"2"}`,
		"5: the row does not match the header: it has 1 cells for 2 names",
		"6: the row does not match the header: it has 3 cells for 2 names",
		"7: " + errCodePage.Error(), "8: " + errQuote.Error(), "9: " + errRepeated.Error(),
		`{"a":"9","b":"10"}`,
	}, records)
}

func TestAQuoteInsideACellOfTSVIsText(t *testing.T) {
	records, err := readAll(strings.NewReader("a\tb\r\n5\" nail\t8\r\n"), Options{Format: TSV})
	require.NoError(t, err)
	assert.Equal(t, []string{`{"a":"5\" nail","b":"8"}`}, records)
}

func TestAnArrayThatIsCutShortOrGoesOnIsAnError(t *testing.T) {
	for _, text := range []string{`[{"a":1}`, `[{"a":1},`, `[{"a":1},{"a"`, `[{"a":1}] {}`, `[{"a":1} {}]`, `[{"a":1}}`} {
		records, err := readAll(strings.NewReader(text), Options{Format: JSON})
		assert.ErrorContains(t, err, "element 2: ", text)
		assert.Equal(t, []string{`{"a":1}`}, records)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestARecordWithoutAnEndIsRefusedAtTheLimit(t *testing.T) {
	for start, format := range map[string]Format{"a": CSV, "a,b\n1,2\n": CSV, "a,b\n1,2\n\"": CSV, "[\n1,\"": JSON} {
		_, err := readAll(io.MultiReader(strings.NewReader(start), endless('x')), Options{Format: format})
		assert.ErrorContains(t, err, "longer than the limit", start)
	}
}
