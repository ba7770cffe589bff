//go:build release

package release

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add new exported names to api.txt")

const updateCommand = "go test -tags release ./test/release -run API -update"

// notPublic includes the engine, whose package comments say that programs should not import it.
var notPublic = regexp.MustCompile(`/internal(/|$)|^` + module + `/(test|actors|batching|locator|throttle)(/|$)`)

// An update only adds. Whoever means to break a promise deletes its line by hand.
func TestTheExportedAPIIsTheListedOne(t *testing.T) {
	libraries := strings.Fields(run(t, "../..", nil, "go", "list", `-f={{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./..."))
	exported := listAPI(t, slices.DeleteFunc(libraries, notPublic.MatchString)...)
	file, err := os.ReadFile("api.txt")
	if !*update || !os.IsNotExist(err) {
		require.NoError(t, err, "to create it, run: "+updateCommand)
	}
	listed := strings.FieldsFunc(string(file), func(r rune) bool { return r == '\n' || r == '\r' })

	switch broken, added := without(listed, exported), without(exported, listed); {
	case broken != "":
		t.Errorf("removed or changed, which breaks users' programs:\n%s\nnot in api.txt:\n%s", broken, added)
	case *update:
		require.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(exported, "\n")+"\n"), 0o644))
	case added != "":
		t.Errorf("not in api.txt:\n%s\nTo promise these for good, run: %s", added, updateCommand)
	}
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
