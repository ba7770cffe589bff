package dispatch

import (
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

const (
	// silentAfter is how long a node may owe an answer before its buckets lose the use of the memory reserve.
	silentAfter = time.Second
	// incidentEndsAfter is how long trouble must have been over before its end is logged.
	// A quota holds the client back many times a second, and should be logged as one incident.
	incidentEndsAfter = 10 * time.Second
)

// reportHealth tells Stats, the logger and the memory ledger how the
// node is doing. It returns when that may next change without a message.
func (l *link) reportHealth() mono.Time {
	now := l.dispatcher.now
	wake := min(l.firstDeadline(), l.idleAt())
	wakeAt := func(t mono.Time) {
		if t > now {
			wake = min(wake, t)
		}
	}
	owesAnswer, silentAt := len(l.requests) > 0 || l.conn != nil && !l.up, l.lastHeard.Add(silentAfter)
	if owesAnswer {
		wakeAt(silentAt)
	}
	if silent := owesAnswer && silentAt <= now; silent != l.silent {
		l.silent, l.statusChanged = silent, true
	}
	if l.silent {
		l.noteIncident(gateKey{}, now, "node is silent", messages.ReasonUnreachable, nil)
	}
	wakeAt(l.endIncidents())
	wakeAt(l.gate.Until())
	for _, g := range l.gates {
		wakeAt(g.Until())
	}
	if l.statusChanged {
		l.publishStatus()
	}
	// A node without work counts as healthy once its hold ends. Otherwise
	// its buckets could be denied the memory for the record that would test it.
	hasWork := owesAnswer || l.ready.length > 0 || l.cycle != nil
	l.setSick(l.gate.Until() > now || l.silent || l.gate.Probing() && hasWork)
	return wake
}

func (l *link) setSick(sick bool) {
	if d := l.dispatcher; sick != l.sick {
		l.sick = sick
		d.out.Send(d.Ledger, msg.LinkHealth{Link: l.address, Sick: sick})
	}
}

func (l *link) publishStatus() {
	now := l.dispatcher.now
	holds := l.gate.Active(now, status.Hold{Scope: messages.ScopeNode, Err: l.gate.lastError})
	for key, g := range l.gates {
		holds = append(holds, g.Active(now, status.Hold{Scope: key.scope(), Table: key.table, Err: g.lastError})...)
	}
	l.address.Status.Store(&status.Snapshot{Holds: holds, LastError: l.gate.lastError, Silent: l.silent})
	l.statusChanged = false
}

// noteOutage lists the node as unreachable, from the time at which it began to owe an answer.
func (l *link) noteOutage(cause error) {
	d, node := l.dispatcher, l.address.Node
	outage := status.Outage{Since: min(l.lastHeard, d.now), Latest: d.now, Err: cause}
	d.Counters.Outages.NodeFailed(status.Unreachable{ID: node.ID, Addr: node.Addr, Name: node.Name, Outage: outage})
}

// noteIncident logs the start of trouble at a gate, and keeps the incident open until some time after the given one.
func (l *link) noteIncident(key gateKey, until mono.Time, text string, reason messages.Reason, cause error) {
	if _, open := l.incidents[key]; !open {
		l.dispatcher.out.Log(slog.LevelWarn, text, slog.String("node", l.address.Node.Name), slog.String("table", key.table),
			slog.Any("reason", reason), slog.Any("error", cause))
	}
	l.incidents[key] = max(l.incidents[key], until.Add(incidentEndsAfter))
}

// endIncidents logs the incidents that are over, and returns when the next may be.
func (l *link) endIncidents() mono.Time {
	next := mono.Never
	for key, end := range l.incidents {
		g, text := l.gates[key], "recovered"
		if key == (gateKey{}) {
			g, text = &l.gate, "node recovered"
		}
		if end > l.dispatcher.now {
			next = min(next, end)
		} else if !l.silent && (g == nil || !g.Probing()) {
			delete(l.incidents, key)
			l.dispatcher.out.Log(slog.LevelInfo, text, slog.String("node", l.address.Node.Name), slog.String("table", key.table))
		}
	}
	return next
}
