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
	rest  lineSet
}

func newComplaints(out io.Writer) *complaints {
	return &complaints{out: out, byCause: map[string]*complaint{}}
}

func (c *complaints) add(line int64, cause string, detail error) {
	if c.byCause[cause] == nil && len(c.byCause) >= maxCauses {
		cause = otherCauses
	}
	same := c.byCause[cause]
	if same == nil {
		same = new(complaint)
		c.byCause[cause] = same
	}
	if same.shown < shownPerCause {
		same.shown++
		fmt.Fprintf(c.out, "line %d: %s\n", line, brief.Error(detail))
		return
	}
	same.rest.add(line)
}

func (c *complaints) finish() {
	for _, cause := range slices.Sorted(maps.Keys(c.byCause)) {
		if rest := &c.byCause[cause].rest; rest.count > 0 {
			fmt.Fprintf(c.out, "%s: %d more, at line %s\n", cause, rest.count, rest.list())
		}
	}
}
