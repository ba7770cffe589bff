package actors

import (
	"iter"
	"sync/atomic"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// A view lets any goroutine see the holds that an actor owns, for errors and Stats.
type view struct{ current atomic.Pointer[sight] }

// A sight is immutable, and is replaced only when something changes.
type sight struct {
	holds []seenHold
	last  error
	// cohort is a bucket's, and silent is a link's.
	cohort messages.Reason
	silent bool
}

type seenHold struct {
	reason messages.Reason
	until  mono.Time
	scope  messages.Scope
	table  string
	why    error
}

var nothingToSee sight

func (v *view) load() *sight {
	if s := v.current.Load(); s != nil {
		return s
	}
	return &nothingToSee
}

func (s *sight) add(c *throttle.Controller, scope messages.Scope, table string, why error, now mono.Time) {
	for reason, until := range c.Active(now) {
		s.holds = append(s.holds, seenHold{reason, until, scope, table, why})
	}
}

func (b *bucket) publish(last error) {
	s := &sight{last: last, cohort: b.cohort}
	s.add(&b.holds, messages.ScopeBucket, "", last, b.now)
	b.view.current.Store(s)
}

func (l *link) publish(now mono.Time) {
	s := &sight{last: l.gate.why, silent: l.silent}
	s.add(&l.gate.Controller, messages.ScopeNode, "", l.gate.why, now)
	for key, g := range l.gates {
		s.add(&g.Controller, key.scope(), key.table, g.why, now)
	}
	l.view.current.Store(s)
}

// holdsInView yields the bucket's holds, and those of its link that concern it. Some may have ended.
func (b *bucket) holdsInView() iter.Seq[seenHold] {
	return func(yield func(seenHold) bool) {
		own := b.view.load()
		for _, h := range own.holds {
			if !yield(h) {
				return
			}
		}
		node := b.dest.place.Load().node
		if node == nil {
			return
		}
		for _, h := range node.link(b.gets).view.load().holds {
			concerns := h.scope == messages.ScopeNode ||
				h.scope == messages.ScopeTable && h.table == b.table.name ||
				h.scope == messages.ScopeBucket && h.reason == own.cohort
			if concerns && !yield(h) {
				return
			}
		}
	}
}
