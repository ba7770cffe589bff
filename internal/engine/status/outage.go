package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

const (
	// MinRetryAfter and maxRetryAfter bound the advice of an error that no hold explains.
	MinRetryAfter, maxRetryAfter = 100 * time.Millisecond, 30 * time.Second
	// listUnneeded is how long a node stays listed after its last failure, if the cluster works without it.
	listUnneeded = time.Minute
	// maxUnreachable bounds the list where addresses keep changing.
	maxUnreachable = 1024
)

// An Outage is a run of failures without a success between them. The zero value is none.
type Outage struct {
	Since, Latest mono.Time
	Err           error
}

// continued returns the outage after another failure. A nil error ends it.
func (o Outage) continued(began, now mono.Time, err error) Outage {
	if err == nil {
		return Outage{}
	}
	return Outage{cmp.Or(o.Since, began), now, err}
}

// Or returns o, or else other. If there are both, it has o's error and the earlier start.
func (o Outage) Or(other Outage) Outage {
	if o.Err == nil {
		return other
	}
	if other.Err != nil {
		o.Since = min(o.Since, other.Since)
	}
	return o
}

// Explain makes the outage the root cause of an error, and advises a pause of half its length so far.
// The wait of a server's hold stands, since that one is known and not guessed.
func (o Outage) Explain(err *messages.Error, now mono.Time) {
	if o.Err == nil {
		return
	}
	err.Wait = cmp.Or(err.Wait, min(max(now.Sub(o.Since)/2, MinRetryAfter), maxRetryAfter))
	if err.Last == nil {
		err.Last = o.Err
	} else if !strings.Contains(err.Last.Error(), o.Err.Error()) {
		err.Last = fmt.Errorf("%w, after %w", o.Err, err.Last)
	}
}

// An Unreachable is a node that has not answered since it last failed to.
type Unreachable struct {
	// ID is empty for a seed. Name is set only if records could not be sent to the node, and is the one that errors have.
	ID, Addr, Name string
	Outage
}

// Reach is what the client has failed to reach. It is immutable.
type Reach struct {
	Nodes []Unreachable
	// Lookups is the outage of all lookups, and Coordinator that of the server that runs the client's transactions.
	Lookups, Coordinator Outage
	// answered is when the cluster last answered a question.
	answered mono.Time
}

// Node returns the outage of the node with that name.
func (r *Reach) Node(name string) Outage {
	if i := slices.IndexFunc(r.Nodes, func(n Unreachable) bool { return n.Name == name }); i >= 0 && name != "" {
		return r.Nodes[i].Outage
	}
	return Outage{}
}

// Lapsed reports whether the node's failure is old news: the cluster has answered since, and nobody has tried the node for a while.
func (r *Reach) Lapsed(n Unreachable, now mono.Time) bool {
	return r.answered >= n.Latest && now.Sub(n.Latest) > listUnneeded
}

// Outages keeps the Reach of a client. It outlasts links and locations, which an outage takes away. The zero value has no outage.
type Outages struct {
	mu     sync.Mutex // Only writers take it.
	latest atomic.Pointer[Reach]
}

var allReached Reach

// Load returns the latest Reach.
func (o *Outages) Load() *Reach { return cmp.Or(o.latest.Load(), &allReached) }

func (o *Outages) update(change func(*Reach)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	next := *o.Load()
	next.Nodes = slices.Clone(next.Nodes)
	change(&next)
	o.latest.Store(&next)
}

// NodeFailed notes that a node has given no answer from n.Since to n.Latest.
func (o *Outages) NodeFailed(n Unreachable) {
	o.update(func(r *Reach) {
		if i := slices.IndexFunc(r.Nodes, func(old Unreachable) bool { return old.Addr == n.Addr }); i >= 0 {
			if old := r.Nodes[i]; !r.Lapsed(old, n.Since) {
				n.ID, n.Name, n.Since = cmp.Or(n.ID, old.ID), cmp.Or(n.Name, old.Name), old.Since
			}
			r.Nodes = slices.Delete(r.Nodes, i, i+1)
		}
		r.Nodes = append(r.Nodes[max(len(r.Nodes)+1-maxUnreachable, 0):], n)
	})
}

// NodeAnswered ends the outage of a node, also at its former addresses.
func (o *Outages) NodeAnswered(id, addr string) {
	o.update(func(r *Reach) {
		r.Nodes = slices.DeleteFunc(r.Nodes, func(n Unreachable) bool { return n.ID == id || n.Addr == addr })
	})
}

// LookupEnded notes how a lookup that began at the given time has ended. err is nil if the cluster answered.
func (o *Outages) LookupEnded(began, now mono.Time, err error) {
	o.update(func(r *Reach) {
		r.Lookups = r.Lookups.continued(began, now, err)
		r.noteAnswer(now, err)
	})
}

// CoordinatorEnded does the same for a request about a transaction.
func (o *Outages) CoordinatorEnded(began, now mono.Time, err error) {
	o.update(func(r *Reach) {
		r.Coordinator = r.Coordinator.continued(began, now, err)
		r.noteAnswer(now, err)
	})
}

// noteAnswer drops the nodes that were only tried for questions, since an answer does not say which of them gave it.
func (r *Reach) noteAnswer(now mono.Time, err error) {
	if err == nil {
		r.answered, r.Nodes = now, slices.DeleteFunc(r.Nodes, func(n Unreachable) bool { return n.Name == "" })
	}
}
