package docs

import (
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the names that GitHub gives the page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryRelativeLinkAndAnchorResolves(t *testing.T) {
	links := 0
	for _, page := range pages(t) {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target, err := url.Parse(match[1])
			if !assert.NoError(t, err, page) || target.IsAbs() {
				continue
			}
			links++
			file := page
			if target.Path != "" {
				file = path.Join(path.Dir(page), target.Path)
			}
			_, err = fs.Stat(module, file)
			if assert.NoError(t, err, "%s links to %s", page, target) && target.Fragment != "" {
				assert.Contains(t, anchors(t, file), target.Fragment, "%s links to %s", page, target)
			}
		}
	}
	assert.Positive(t, links)
}
