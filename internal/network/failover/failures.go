package failover

import (
	"fmt"
	"strings"
)

// maxShown keeps the message short when a large cluster is out of reach.
const maxShown = 5

// A Failure is why one node gave no answer.
type Failure struct {
	// ID is empty unless the cluster has named the node.
	ID, Addr string
	// Seed says that Addr is one of the seeds.
	Seed bool
	// Greeted says that the node was reached, and that the question itself failed.
	Greeted bool
	Err     error
}

// Failures is the error of a question that no node answered. It matches the error of each.
type Failures []Failure

func (fs Failures) Error() string {
	if len(fs) == 0 {
		return "the cluster names no node that could answer"
	}
	var reasons []string
	for _, f := range fs[:min(len(fs), maxShown)] {
		reason := f.Err.Error()
		if !strings.Contains(reason, f.Addr) {
			reason = f.Addr + ": " + reason
		}
		reasons = append(reasons, reason)
	}
	if more := len(fs) - maxShown; more > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", more))
	}
	return "no node answered: " + strings.Join(reasons, "; ")
}

// Unwrap returns the error of each failure.
func (fs Failures) Unwrap() []error {
	errs := make([]error, len(fs))
	for i, f := range fs {
		errs[i] = f.Err
	}
	return errs
}
