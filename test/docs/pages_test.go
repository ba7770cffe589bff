package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	snippet     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
)

func TestEveryGoSnippetStandsInATest(t *testing.T) {
	module := os.DirFS("../..")
	read := func(name string) string {
		text, err := fs.ReadFile(module, name)
		require.NoError(t, err)
		return indentation.ReplaceAllString(strings.ReplaceAll(string(text), "\r\n", "\n"), "")
	}
	glob := func(pattern string) []string {
		names, err := fs.Glob(module, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		return names
	}
	var tests strings.Builder
	for _, name := range glob("test/*/*_test.go") {
		tests.WriteString(read(name))
	}
	snippets := 0
	for _, page := range append(glob("*.md"), glob("docs/*.md")...) {
		for _, match := range snippet.FindAllStringSubmatch(read(page), -1) {
			snippets++
			assert.True(t, strings.Contains(tests.String(), "\n"+match[1]), "no test under test/ has this snippet of %s:\n%s", page, match[1])
		}
	}
	assert.Positive(t, snippets)
}
