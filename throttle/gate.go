package throttle

import (
	"time"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

const (
	// wideOpen is the allowance at which a Gate stops counting.
	wideOpen = 256
	// maxPace bounds how much a quota that has been lifted can still slow a Gate down.
	maxPace = 2 * time.Second
)

// A Gate guards a scope that many buckets share. After a rejection it stays
// shut for the hold, then lets a few probes through, and one batch more for
// each success, so traffic doubles with every round trip. The zero value is open.
type Gate struct {
	Controller
	allowance int // 0 when there is no limit
	out       int
	probing   bool
	// generation counts rejections, to tell a probe from a batch that left before them.
	generation Pass
	// pace is the pause after each success while a quota is in force, and paced counts those since it refused.
	pace  time.Duration
	paced int
}

// A Pass stands for one batch that went through a Gate.
type Pass uint32

// Reject shuts the gate, and returns by how much that put off the next send.
func (g *Gate) Reject(cfg *Config, now mono.Time, o Observation) time.Duration {
	o.Rejected = true
	if o.Signal.Reason == messages.ReasonQuota && now >= g.until {
		g.pace, g.paced = min((g.pace+min(max(o.Signal.Wait, 0), maxPace))*9/8, maxPace), 0
	}
	g.allowance, g.out, g.probing = cfg.Probes, 0, true
	g.generation++
	return g.Observe(cfg, now, o)
}

// Open reports whether another batch may go now.
func (g *Gate) Open(now mono.Time) bool {
	return now >= g.until && (g.allowance == 0 || g.out < g.allowance)
}

// Enter counts a batch that is about to be sent.
func (g *Gate) Enter() Pass {
	g.out++
	return g.generation
}

// Leave counts a batch that was answered, or that was not sent after all.
func (g *Gate) Leave(now mono.Time, pass Pass, succeeded bool) {
	if pass != g.generation {
		return
	}
	g.out--
	if !succeeded || g.allowance == 0 {
		return
	}
	g.probing = false
	g.Succeed(now)
	// A success has just spent the quota, so the next batch would be refused if it went
	// at once. The gate pauses a little longer than the quota last asked, and shortens the pause after each success.
	g.pace -= g.pace * time.Duration(g.paced) / 16
	if g.pace > quotaFloor.Initial {
		g.Extend(messages.ReasonQuota, now.Add(g.pace))
		g.paced++
		return
	}
	g.pace = 0
	g.allowance++
	if g.allowance >= wideOpen {
		g.allowance = 0
	}
}

// Forget writes off the batches that are out. Their passes no longer count.
func (g *Gate) Forget() {
	g.out = 0
	g.generation++
}

// Probing reports whether no probe has succeeded since the last rejection.
func (g *Gate) Probing() bool { return g.probing }

// Limiting reports whether the gate is still ramping up after a rejection.
func (g *Gate) Limiting() bool { return g.allowance != 0 }
