// Package coretest runs table tests of the engine's state machines, without a goroutine or a clock.
//
// A case is named for one rule, and lists steps. A step is a time, the messages that come in
// then, and a line for each thing that the core must do about them, in order. The core gets
// the messages that it sends itself and the ticks that it asks for, as it would in an actor.
// A tick that causes anything at a time for which no step is listed fails the case.
package coretest

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// A World is a core and the fakes around it.
type World interface {
	msg.Core
	// Observe is called with each message that the core sends. It returns what the line should say after the message's name.
	Observe(m msg.Message) string
}

// An Input may change the fakes, and returns the messages that then arrive together.
type Input[W World] func(W) []msg.Message

// A Step is an input at a time, and the lines that it must cause.
type Step[W World] struct {
	at  time.Duration
	in  Input[W]
	out []string
}

// At returns a step. Its time counts from the start of the case.
func At[W World](at time.Duration, in Input[W], out ...string) Step[W] { return Step[W]{at, in, out} }

// Send returns the input of messages that need nothing from the world. Without any, only time passes.
func Send[W World](messages ...msg.Message) Input[W] {
	return func(W) []msg.Message { return messages }
}

// Together puts several inputs in the mailbox before the core sees the first.
func Together[W World](inputs ...Input[W]) Input[W] {
	return func(w W) (messages []msg.Message) {
		for _, in := range inputs {
			messages = append(messages, in(w)...)
		}
		return messages
	}
}

// PanicOn tells the core that it has panicked on the input's first message.
func PanicOn[W World](in Input[W]) Input[W] {
	return func(w W) []msg.Message {
		return []msg.Message{msg.Panicked{Message: in(w)[0], Cause: errors.New("panic")}}
	}
}

// Run runs each case in a new world, after the given steps.
func Run[W World](t *testing.T, newWorld func(*Trace) W, given []Step[W], cases map[string][]Step[W]) {
	for rule, steps := range cases {
		t.Run(rule, func(t *testing.T) {
			trace := &Trace{Now: start}
			world := newWorld(trace)
			for i, step := range slices.Concat(given, steps) {
				trace.lines = nil
				trace.advance(world, Time(step.at))
				trace.deliver(world, step.in(world))
				require.Equal(t, step.out, trace.lines, "step %d, at %v", i+1-len(given), step.at)
			}
		})
	}
}

// start is late enough for the zero time to be long past.
const start = mono.Time(time.Hour)

// Time converts a time that counts from the start of a case.
func Time(d time.Duration) mono.Time { return start.Add(d) }

// Jitter is the random number that leaves a backoff unchanged.
func Jitter() float64 { return 0.5 }

// A Name is an address that stands for another part of the engine.
type Name string

func (n Name) String() string { return string(n) }

// Send panics, because a core must leave sending to its shell.
func (Name) Send(msg.Message) { panic("a core has sent a message itself") }

// A Trace is the time in a case, and the lines of its current step.
type Trace struct {
	Now    mono.Time
	wakeAt mono.Time
	lines  []string
}

// Note adds a line. Fakes use it for the calls that they get.
func (t *Trace) Note(format string, args ...any) {
	t.lines = append(t.lines, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
}

// Upcoming returns " name=time" if the time is still to come, and otherwise nothing.
func (t *Trace) Upcoming(name string, at mono.Time) string {
	if at <= t.Now || at == mono.Never {
		return ""
	}
	return fmt.Sprintf(" %s=%v", name, at.Sub(start))
}

// advance lets time pass, with the ticks that the core asks for.
func (t *Trace) advance(w World, to mono.Time) {
	for t.wakeAt != 0 && t.wakeAt <= to {
		before := len(t.lines)
		t.Now = max(t.Now, t.wakeAt)
		t.deliver(w, []msg.Message{msg.Tick{}})
		if t.Now < to && len(t.lines) > before {
			t.Note("(so far at %v)", t.Now.Sub(start))
		}
		if t.wakeAt != 0 && t.wakeAt <= t.Now {
			t.Note("(the core spins)")
			break
		}
	}
	t.Now = to
}

func (t *Trace) deliver(w World, mailbox []msg.Message) {
	for mailbox = slices.Clone(mailbox); len(mailbox) > 0; mailbox = mailbox[1:] {
		var out msg.Output
		w.Step(t.Now, mailbox[0], &out)
		t.wakeAt = out.WakeAt
		for _, e := range out.Envelopes {
			if b, ok := e.To.(*msg.Bucket); ok {
				e.To = b.Address
			}
			if e.To == nil {
				mailbox = append(mailbox, e.Message)
			} else {
				t.Note("%v: %s %s", e.To, reflect.Indirect(reflect.ValueOf(e.Message)).Type().Name(), w.Observe(e.Message))
			}
		}
		for _, line := range out.Logs {
			if line.Level >= slog.LevelWarn {
				t.Note("log: %s", line.Text)
			}
		}
		if out.Stop {
			t.Note("stop")
		}
	}
}
