package throttle

import (
	"time"

	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// forgetAfter is how long after its hold a rejection still counts towards a run.
const forgetAfter = time.Minute

// A Controller keeps the holds of one scope, each reason apart from the
// others, so that news about one never ends another. The zero value has none.
type Controller struct {
	holds [len(policies)]hold
	until mono.Time
}

type hold struct {
	until mono.Time
	// run counts rejections in a row. Those that arrive during a hold were
	// sent before it began, so they do not count.
	run int
}

// Observe applies the signal's policy, and returns by how much that put off the next send.
func (c *Controller) Observe(cfg *Config, now mono.Time, o Observation) time.Duration {
	h := &c.holds[o.Signal.Reason]
	if o.Rejected && now >= h.until {
		if now.Sub(h.until) > forgetAfter {
			h.run = 0
		}
		h.run++
	}
	before := max(now, c.until)
	delay := policies[o.Signal.Reason].delay(cfg, o, max(o.Retries, h.run-1))
	c.Extend(o.Signal.Reason, now.Add(delay))
	return max(c.until.Sub(before), 0)
}

// Extend makes a hold last until the given time, unless it already lasts longer.
func (c *Controller) Extend(reason messages.Reason, until mono.Time) {
	c.holds[reason].until = max(c.holds[reason].until, until)
	c.until = max(c.until, until)
}

// Lift ends a hold whose cause is known to have gone.
func (c *Controller) Lift(reason messages.Reason) {
	c.holds[reason] = hold{}
	c.until = c.UntilBesides(reason)
}

// Succeed ends the runs of rejections. A success during a hold is a late
// answer to an older request, and says nothing about that hold.
func (c *Controller) Succeed(now mono.Time) {
	for i := range c.holds {
		if now >= c.holds[i].until {
			c.holds[i].run = 0
		}
	}
}

// Until returns when the last hold ends.
func (c *Controller) Until() mono.Time { return c.until }

// UntilBesides returns when the last hold for any other reason ends.
func (c *Controller) UntilBesides(reason messages.Reason) (until mono.Time) {
	for other, h := range c.holds {
		if messages.Reason(other) != reason {
			until = max(until, h.until)
		}
	}
	return until
}

// UntilFor returns when the hold for this reason ends.
func (c *Controller) UntilFor(reason messages.Reason) mono.Time { return c.holds[reason].until }

// Active returns the holds that have not ended. Each is a copy of the template, with its reason and deadline.
func (c *Controller) Active(now mono.Time, template status.Hold) (holds []status.Hold) {
	for reason, h := range c.holds {
		if h.until > now {
			template.Reason, template.Until, template.Imposed = messages.Reason(reason), h.until, policies[reason].imposed
			holds = append(holds, template)
		}
	}
	return holds
}
