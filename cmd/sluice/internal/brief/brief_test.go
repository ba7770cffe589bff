package brief

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestAMessageOfOrdinaryWordsIsUnchanged(t *testing.T) {
	text := strings.Repeat("table \"a b\": no such table\n", 20)
	assert.Equal(t, text, Error(errors.New(text)))
}

func TestTheWordsAroundALongQuotationStay(t *testing.T) {
	for _, unit := range []string{"x", "é", "two words ", `" `, "\n"} {
		long := strings.Repeat(unit, 10_000)
		text := Error(fmt.Errorf("invalid %q for --rate: parsing %q: bad syntax", long, long))
		assert.Regexp(t, `^invalid ".*\.\.\..*" for --rate: parsing ".*": bad syntax$`, text)
		assert.Less(t, len(text), 3*maxQuotation)
		assert.True(t, utf8.ValidString(text))
	}
}

func TestAMessageOfManyWordsKeepsItsEnds(t *testing.T) {
	text := Error(fmt.Errorf("open %s: file name too long", strings.Repeat("a b", 10_000)))
	assert.Regexp(t, `^open a b.*: file name too long$`, text)
	assert.LessOrEqual(t, len(text), maxMessage)
}
