package spooldir

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonvalue"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// Records returns a count with its noun.
func Records[N int | int64](n N) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}

func size(bytes int64) string { return measure.Number(bytes) + " B" }

// plain escapes what a terminal would obey or hide, and keeps the text on one line.
func plain(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// writeJSON prints one line. It also escapes the characters that JSON allows and a terminal would obey, such as U+009B.
func writeJSON(out io.Writer, v jsonvalue.Value) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	line := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if strconv.IsPrint(r) {
			line = append(line, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err = out.Write(append(line, '\n'))
	return err
}
