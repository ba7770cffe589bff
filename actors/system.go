package actors

import (
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"

	"github.com/sluice/sluice/internal/mono"
)

// A message is anything that one of the engine's actors receives.
// None ever holds the only reference to a record, since mailboxes can drop them.
type message interface{ isMessage() }

// A behaviour is an actor. Its state lives outside protoactor-go, which would discard it on a restart.
type behaviour interface {
	receive(m message, now mono.Time)
	// recoverFrom restores order after a panic in receive.
	recoverFrom(m message, cause error, now mono.Time)
}

// system is the engine's use of protoactor-go.
type system struct {
	engine *Engine
	root   *actor.RootContext
	// The locator has a scheduler of its own, because sifting a full lobby takes milliseconds.
	quick, slow *scheduler
}

func newSystem(e *Engine) *system {
	silent := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	actors := actor.NewActorSystem(actor.WithLoggerFactory(silent))
	// A late message to a retired bucket is harmless, but the stock subscriber would start a goroutine to log it.
	actors.EventStream = eventstream.NewEventStream()
	return &system{engine: e, root: actors.Root, quick: newScheduler(), slow: newScheduler()}
}

// An address is where an actor's messages go.
type address struct {
	system  *system
	pid     *actor.PID
	mailbox mailbox
}

// spawn starts an actor. It is nobody's child, because a parent's restart would stop it and lose its mail.
func (s *system) spawn(at *address, kind string, b behaviour, on *scheduler) {
	receive := func(c actor.Context) {
		if m, ok := c.Message().(message); ok {
			s.deliver(kind, b, m)
		}
	}
	own := func() actor.Mailbox { return &at.mailbox }
	at.system, at.pid = s, s.root.Spawn(actor.PropsFromFunc(receive, actor.WithDispatcher(on), actor.WithMailbox(own)))
}

// deliver is the supervisor: an actor that panics recovers in place and keeps its mailbox.
func (s *system) deliver(kind string, b behaviour, m message) {
	now := s.engine.clock.Now()
	var cause error
	func() {
		defer s.engine.survive(&cause)
		if sabotage := s.engine.settings.Sabotage; sabotage != nil {
			sabotage(kind)
		}
		b.receive(m, now)
	}()
	if cause != nil {
		defer s.engine.survive(&cause)
		b.recoverFrom(m, cause, now)
	}
}

// send goes straight to the mailbox, since the way through the PID costs two cache misses.
func (a *address) send(m message) { a.mailbox.PostUserMessage(m) }

// forget stops an actor that has nothing more to do.
func (a *address) forget() { a.system.root.Stop(a.pid) }

// stop ends all actors at once. An idle actor is only memory, so it is enough that none runs again.
func (s *system) stop() {
	s.slow.stop()
	s.quick.stop()
}

// survive, deferred, turns a panic into an error.
func (e *Engine) survive(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("recovered from a panic: %v", value)
		e.reportPanic(*err)
	}
}

// reportPanic speaks up even in a silent client, because a panic is a bug.
func (e *Engine) reportPanic(err error) {
	e.counters.panics.Add(1)
	log := e.settings.Logger
	if log == nil {
		log = slog.Default()
	}
	log.Error("sluice: panic", "error", err, "stack", string(debug.Stack()))
}
