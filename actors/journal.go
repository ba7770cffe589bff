package actors

import (
	"time"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// quietFor is how long trouble must have been over before it counts as ended.
// A quota holds the client back many times a second, yet is one state.
const quietFor = 10 * time.Second

// A subject is what a spell of trouble concerns: the node if it is zero, or else a gate's key.
type subject = gateKey

// noteTrouble logs the start of a spell, and keeps it going until some time after the given one.
func (l *link) noteTrouble(s subject, until mono.Time, message string, reason messages.Reason, why error) {
	if _, ongoing := l.spells[s]; !ongoing {
		l.engine.log.Warn(message, "node", l.node.name, "table", s.table, "reason", reason, "error", why)
	}
	l.spells[s] = max(l.spells[s], until.Add(quietFor))
}

// endSpells logs the spells that are over, and returns when the next may be.
func (l *link) endSpells(now mono.Time) mono.Time {
	next := mono.Never
	for s, end := range l.spells {
		g, message := l.gates[s], "recovered"
		if s == (subject{}) {
			g, message = &l.gate, "node recovered"
		}
		if end > now {
			next = min(next, end)
		} else if !l.silent && (g == nil || !g.Probing()) {
			delete(l.spells, s)
			l.engine.log.Info(message, "node", l.node.name, "table", s.table)
		}
	}
	return next
}
