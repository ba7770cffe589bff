package msg

import (
	"log/slog"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/tracing"
)

// A Core is the state machine inside an actor. It has no lock, clock or goroutine.
type Core interface {
	// Step handles one message, and adds to out what is to be done about it.
	Step(now mono.Time, m Message, out *Output)
}

// An Address is where messages can be sent. Send never waits for I/O or for users' code.
type Address interface{ Send(m Message) }

// An AddressFunc is an Address that handles a message on the sender's goroutine.
type AddressFunc func(Message)

// Send calls f.
func (f AddressFunc) Send(m Message) { f(m) }

// An Output is what a Core asks of its shell after one step.
type Output struct {
	// Envelopes are sent in order.
	Envelopes []Envelope
	Logs      []Log
	// Events are kept only if the shell has set Traced.
	Events []tracing.Event
	Traced bool
	// WakeAt, unless 0, is when the core next wants a Tick.
	WakeAt mono.Time
	// Stop says that the core has finished for good.
	Stop bool
}

// An Envelope is a message and its receiver. A nil receiver is the core itself.
type Envelope struct {
	To      Address
	Message Message
}

// A Log is a line for the user's logger, which a core must not call since it may block.
type Log struct {
	Level slog.Level
	Text  string
	Attrs []slog.Attr
}

// Send adds a message for another actor.
func (o *Output) Send(to Address, m Message) { o.Envelopes = append(o.Envelopes, Envelope{to, m}) }

// SendSelf adds a message that the core will get after those already in its mailbox.
func (o *Output) SendSelf(m Message) { o.Send(nil, m) }

// Log adds a line for the logger.
func (o *Output) Log(level slog.Level, text string, attrs ...slog.Attr) {
	o.Logs = append(o.Logs, Log{level, text, attrs})
}

// Report adds an event for the spans of the records that it may delay. The shell gives it its time.
func (o *Output) Report(e tracing.Event) {
	if o.Traced {
		o.Events = append(o.Events, e)
	}
}

// Reset empties the output for the next step, and keeps its memory.
func (o *Output) Reset() {
	clear(o.Envelopes)
	o.Envelopes, o.Logs, o.Events, o.WakeAt, o.Stop = o.Envelopes[:0], nil, nil, 0, false
}
