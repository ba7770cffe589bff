// Package brief keeps messages short, whatever the size of the input that they quote.
package brief

import (
	"regexp"
	"strings"
)

const (
	maxQuotation = 256
	maxMessage   = 2000
)

// quotation matches a quoted string or a word, which is how input appears in a message.
var quotation = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|\S+`)

// Error returns the text of err without the middle of any long quotation, so that the words around it stay.
// If the text is still long, it loses its own middle too.
func Error(err error) string {
	text := err.Error()
	if len(text) <= maxQuotation {
		return text
	}
	return clip(quotation.ReplaceAllStringFunc(text, func(quoted string) string { return clip(quoted, maxQuotation) }), maxMessage)
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = "..."
	kept := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:kept]+gap+text[len(text)-kept:], "") // a cut may fall inside a character
}
