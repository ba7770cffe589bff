package rig

import (
	"slices"
	"time"

	"github.com/sluice/sluice/drivers/embedded"
)

func (r *Rig) observe(e embedded.Event) {
	r.mu.Lock()
	r.events = append(r.events, e)
	observer := r.observer
	r.mu.Unlock()
	if observer != nil {
		observer(e)
	}
}

// OnEvent calls f for each event from now on, before the request is answered. f may flip switches.
func (r *Rig) OnEvent(f func(embedded.Event)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observer = f
}

// ClearTimeline makes Events and Attempts ignore all that has happened so far.
func (r *Rig) ClearTimeline() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleared = len(r.events)
}

// Events returns the timeline's events of one kind.
func (r *Rig) Events(kind embedded.EventKind) []embedded.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events[r.cleared:]), func(e embedded.Event) bool { return e.Kind != kind })
}

// An Attempt is one batch of writes, as a node saw it.
type Attempt struct {
	embedded.Part
	Node string
	Sent time.Time
}

// Attempts returns the timeline's writes to the given buckets, or to all of the table's.
func (t *Table) Attempts(buckets ...int) (attempts []Attempt) {
	for _, e := range t.rig.Events(embedded.EventWrite) {
		for _, p := range e.Parts {
			chosen := func(i int) bool { return t.Bucket(i).ID() == p.Bucket }
			if p.Table == t.Name && (len(buckets) == 0 || slices.ContainsFunc(buckets, chosen)) {
				attempts = append(attempts, Attempt{p, e.Node, e.Sent})
			}
		}
	}
	return attempts
}

// Gaps returns the time from each attempt to the next.
func Gaps(attempts []Attempt) (gaps []time.Duration) {
	for i := 1; i < len(attempts); i++ {
		gaps = append(gaps, attempts[i].Sent.Sub(attempts[i-1].Sent))
	}
	return gaps
}

// Waves returns how many attempts were sent at each instant at which any was.
func Waves(attempts []Attempt) (sizes []int) {
	for i, a := range attempts {
		if i == 0 || !a.Sent.Equal(attempts[i-1].Sent) {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1]++
	}
	return sizes
}

func (r *Rig) logTimelineOnFailure() {
	const lines = 30
	if r.t.Failed() {
		for _, e := range r.events[max(len(r.events)-lines, 0):] {
			r.t.Logf("%.200s", e)
		}
	}
}
