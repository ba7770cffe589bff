package deadletter

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"unicode/utf8"
)

// chunk is how much of a line is encoded at a time. It is a multiple of 3, so that base64 pads only the last.
const chunk = 3 << 14

// Write writes a letter as one line. Unless its text is long, that takes one call of w.Write.
func Write(w io.Writer, letter Letter) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(encoded{Version: letter.version(), Letter: letter}); err != nil {
		return err
	}
	out.Truncate(out.Len() - len("}\n"))

	text, asText := letter.Text, isText(letter.Text)
	if asText {
		out.WriteString(`,"text":"`)
	} else {
		out.WriteString(`,"base64":"`)
	}
	for {
		n := min(len(text), chunk)
		if asText {
			for n < len(text) && !utf8.RuneStart(text[n]) {
				n--
			}
			start := out.Len()
			_ = encoder.Encode(string(text[:n])) // a string always fits a buffer
			unquoted := out.Bytes()[start+len(`"`) : out.Len()-len("\"\n")]
			out.Truncate(start + copy(out.Bytes()[start:], unquoted))
		} else {
			out.Write(base64.StdEncoding.AppendEncode(out.AvailableBuffer(), text[:n]))
		}
		if text = text[n:]; len(text) == 0 {
			out.WriteString("\"}\n")
		}
		if _, err := out.WriteTo(w); err != nil || len(text) == 0 {
			return err
		}
	}
}

// isText is false for a long line with control characters too, whose escapes could make it six times as long.
func isText(line []byte) bool {
	isControl := func(b byte) bool { return b < ' ' && b != '\t' && b != '\r' && b != '\n' }
	return utf8.Valid(line) && (len(line) <= chunk || !slices.ContainsFunc(line, isControl))
}
