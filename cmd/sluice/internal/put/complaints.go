package put

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sluice/sluice/cmd/sluice/internal/brief"
)

const (
	shownPerCause = 10
	maxCauses     = 20
	otherCauses   = "other causes"
)

// complaints prints the first lines of each cause as they come, and the numbers of the rest at the end.
type complaints struct {
	out     io.Writer
	byCause map[string]*complaint
}

type complaint struct {
	shown int
	// rest has the numbers of the lines that were not shown, by place.
	rest map[place]*lineSet
}

func newComplaints(out io.Writer) *complaints {
	return &complaints{out: out, byCause: map[string]*complaint{}}
}

func (c *complaints) add(at place, line int64, cause string, detail error) {
	if c.byCause[cause] == nil && len(c.byCause) >= maxCauses {
		cause = otherCauses
	}
	same := c.byCause[cause]
	if same == nil {
		same = &complaint{rest: map[place]*lineSet{}}
		c.byCause[cause] = same
	}
	if same.shown < shownPerCause {
		same.shown++
		fmt.Fprintf(c.out, "%s %d: %s\n", at, line, brief.Error(detail))
		return
	}
	if same.rest[at] == nil {
		same.rest[at] = new(lineSet)
	}
	same.rest[at].add(line)
}

func (c *complaints) finish() {
	for _, cause := range slices.Sorted(maps.Keys(c.byCause)) {
		rest := c.byCause[cause].rest
		for _, at := range slices.SortedFunc(maps.Keys(rest), place.compare) {
			fmt.Fprintf(c.out, "%s: %d more, at %s %s\n", cause, rest[at].count, at, rest[at].list())
		}
	}
}
