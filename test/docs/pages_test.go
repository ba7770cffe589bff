package docs

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	module      = os.DirFS("../..")
	snippet     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
)

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(module, name)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func glob(t *testing.T, patterns ...string) (all []string) {
	for _, pattern := range patterns {
		names, err := fs.Glob(module, pattern)
		require.NoError(t, err)
		all = slices.Concat(all, names)
	}
	require.NotEmpty(t, all, patterns)
	return all
}

func pages(t *testing.T) []string { return glob(t, "*.md", "docs/*.md", "docs/reference/*.md") }

const guideProgram = "test/docs/guide/main.go"

func TestEveryGoSnippetStandsInATest(t *testing.T) {
	unindented := func(name string) string { return indentation.ReplaceAllString(read(t, name), "") }
	var tests strings.Builder
	for _, name := range glob(t, "test/*/*_test.go", guideProgram) {
		tests.WriteString("\n" + unindented(name))
	}
	snippets := 0
	for _, page := range pages(t) {
		for _, match := range snippet.FindAllStringSubmatch(unindented(page), -1) {
			snippets++
			assert.True(t, strings.Contains(tests.String(), "\n"+match[1]), "no test under test/ has this snippet of %s:\n%s", page, match[1])
		}
	}
	assert.Positive(t, snippets)
}

func TestTheGuidesSnippetsAddUpToItsProgram(t *testing.T) {
	var blocks []string
	for _, match := range snippet.FindAllStringSubmatch(read(t, "docs/guide.md"), -1) {
		blocks = append(blocks, match[1])
	}
	assert.Equal(t, read(t, guideProgram), strings.Join(blocks, "\n"))
}
