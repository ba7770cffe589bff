// Package host runs state machines as protoactor-go actors.
//
// An Actor is a thin shell around a msg.Core. It reads the clock, has the core
// take one step, and carries out the core's output: messages, log lines and a timer.
package host

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/tracing"
)

// A System is what the actors of one client share.
type System struct {
	// History is nil unless tracing is on. It must be set before the first Spawn.
	History *tracing.History

	clock         mono.Clock
	guard         *task.Guard
	beforeMessage func(kind string)
	root          *actor.RootContext
}

// NewSystem returns a system without actors. beforeMessage, unless it
// is nil, is called with an actor's kind before each of its messages, and may panic.
func NewSystem(clock mono.Clock, guard *task.Guard, beforeMessage func(kind string)) *System {
	silent := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	actors := actor.NewActorSystem(actor.WithLoggerFactory(silent))
	// A late message to a stopped bucket is harmless, but the stock subscriber would start a goroutine to log it.
	actors.EventStream = eventstream.NewEventStream()
	return &System{clock: clock, guard: guard, beforeMessage: beforeMessage, root: actors.Root}
}

// An Actor is the address of one core. Messages that it is sent before Spawn wait in its mailbox.
type Actor struct {
	mailbox mailbox
	system  *System
	kind    string
	core    msg.Core
	// timer sends Tick at tickAt. Only the dispatcher and the locator ask for one.
	timer  *time.Timer
	tickAt mono.Time
}

// Spawn starts the actor. It has no parent, because a parent's restart would stop it and lose its messages.
func (s *System) Spawn(a *Actor, kind string, core msg.Core, on *Scheduler) {
	a.system, a.kind, a.core, a.tickAt = s, kind, core, mono.Never
	own := func() actor.Mailbox { return &a.mailbox }
	s.root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithMailbox(own)))
	a.mailbox.runOn(on)
}

// Send implements msg.Address. It goes straight to the mailbox, since the way through a PID costs two cache misses.
func (a *Actor) Send(m msg.Message) { a.mailbox.PostUserMessage(m) }

// Receive implements actor.Actor. A core that panics recovers in place and keeps its
// mailbox, because protoactor-go's own supervision would discard its state.
func (a *Actor) Receive(c actor.Context) {
	m, ours := c.Message().(msg.Message)
	if !ours {
		return
	}
	now, out := a.system.clock.Now(), a.mailbox.output
	out.Traced = a.system.History != nil
	if _, tick := m.(msg.Tick); tick {
		a.tickAt = mono.Never
	}
	if err := a.step(now, m, out, a.system.beforeMessage); err != nil {
		_ = a.step(now, msg.Panicked{Message: m, Cause: err}, out, nil) // The guard has reported a second panic too.
	}

	if len(out.Events) > 0 { // Events go first, since a message may lead to the end of a span.
		a.system.History.Add(out.Events, now)
	}
	for _, e := range out.Envelopes {
		if e.To == nil {
			e.To = a
		}
		e.To.Send(e.Message)
	}
	for _, line := range out.Logs {
		a.system.guard.Logger.Log(line.Level, line.Text, line.Attrs...)
	}
	if out.WakeAt != 0 && out.WakeAt < a.tickAt {
		a.setTimer(out.WakeAt, now)
	}
	if out.Stop {
		c.Stop(c.Self())
	}
	out.Reset()
}

func (a *Actor) step(now mono.Time, m msg.Message, out *msg.Output, before func(string)) (err error) {
	defer a.system.guard.Recover(&err)
	if before != nil {
		before(a.kind)
	}
	a.core.Step(now, m, out)
	return nil
}

func (a *Actor) setTimer(at, now mono.Time) {
	a.tickAt = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at.Sub(now), func() { a.Send(msg.Tick{}) })
	} else {
		a.timer.Reset(at.Sub(now))
	}
}

// StopTimer stops the actor's timer. Its scheduler must have been stopped.
func (a *Actor) StopTimer() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
