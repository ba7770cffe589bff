package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

var (
	// sepLine is how Excel is told the delimiter. A spreadsheet that saves it again pads it with empty cells.
	sepLine    = regexp.MustCompile(`^"?(?i:sep)=([^"\r\n])"?[,;\t]*\r?\n?$`)
	quotedCell = regexp.MustCompile(`"[^"]*"`)
	startsJSON = regexp.MustCompile(`^\s*(?:\{\s*(?:"|$)|\[\s*(?:[{"]|$))`)

	errUnclear = errors.New(`the delimiter is unclear`)
)

// delimiters are those that are found without a "sep=" line.
const delimiters = ",;\t|"

// firstRow returns the text up to the end of the first row that is not blank.
func firstRow(text *bufio.Reader) (row []byte, err error) {
	for quotes, blank := 0, true; len(row) <= maxRow; {
		piece, err := text.ReadSlice('\n')
		row = append(row, piece...)
		quotes, blank = quotes+bytes.Count(piece, []byte(`"`)), blank && len(bytes.TrimSpace(piece)) == 0
		switch {
		case bytes.IndexByte(piece, 0) >= 0:
			return nil, jsonl.ErrBinary
		case errors.Is(err, io.EOF), err == nil && quotes%2 == 0 && !blank:
			return row, nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
	return nil, fmt.Errorf("line 1: %w", errLongRow)
}

// delimitersIn returns the kinds of delimiter that stand outside quotes.
func delimitersIn(row []byte) (found []rune) {
	unquoted := quotedCell.ReplaceAll(row, nil)
	for _, delimiter := range delimiters {
		// A bar is common in names, so it counts only where nothing else does.
		if bytes.ContainsRune(unquoted, delimiter) && (delimiter != '|' || found == nil) {
			found = append(found, delimiter)
		}
	}
	return found
}

// findDelimiter returns the delimiter, or 0 if the header shows none, and the row to read in place of the first.
func findDelimiter(row []byte, format Format) (rune, []byte, error) {
	if sep := sepLine.FindSubmatch(row); sep != nil {
		delimiter, _ := utf8.DecodeRune(sep[1])
		return delimiter, []byte("\n"), nil
	}
	switch found := delimitersIn(row); {
	case startsJSON.Match(row):
		return 0, nil, errors.New("the input is JSON, not CSV or TSV; give --format json")
	case format == TSV && slices.Contains(found, '\t'):
		return '\t', row, nil
	case len(found) > 1:
		return 0, nil, fmt.Errorf(`line %d: %w, since the header has both %q and %q; quote the names, or add a first line such as "sep=;"`,
			1+bytes.Count(bytes.TrimRight(row, "\n"), []byte("\n")), errUnclear, found[0], found[1])
	case len(found) == 1 && format == TSV:
		return 0, nil, fmt.Errorf("line 1: %w, since the header has %q and no tab; give --format csv", errUnclear, found[0])
	case len(found) == 1:
		return found[0], row, nil
	default:
		return 0, row, nil
	}
}

// namesOf checks a header, and drops its trailing empty columns.
func namesOf(header []string) (names []string, _ error) {
	columnOf := map[string]int{}
	for i, cell := range header[:filled(header)] {
		name := strings.TrimSpace(cell)
		switch {
		case name == "":
			return nil, fmt.Errorf("column %d has no name", i+1)
		case !utf8.ValidString(name):
			return nil, errCodePage
		case strings.Contains(name, "\r"):
			return nil, fmt.Errorf("the name of column %d has a CR, so the line ends are mixed", i+1)
		case columnOf[name] > 0:
			return nil, fmt.Errorf("columns %d and %d are both named %q", columnOf[name], i+1, name)
		}
		names, columnOf[name] = append(names, name), i+1
	}
	return names, nil
}

// filled returns the number of cells up to the last that is not blank.
func filled(cells []string) int {
	n := len(cells)
	for n > 0 && strings.TrimSpace(cells[n-1]) == "" {
		n--
	}
	return n
}
