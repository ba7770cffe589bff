package actors

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// A mailbox is an unbounded actor.Mailbox that lives inside its actor. Unlike
// the stock one it allocates nothing to wake, and lets go of a burst's memory.
// Our actors never fail upwards, so nothing suspends it, and one queue serves both kinds of message.
type mailbox struct {
	mu        sync.Mutex
	letters   []letter
	scheduled bool

	// spare is the queue that was read last, and belongs to run.
	spare      []letter
	invoker    actor.MessageInvoker
	dispatcher actor.Dispatcher
	runOnce    func()
}

type letter struct {
	content any
	system  bool
}

// keptLetters is the largest queue that a mailbox keeps for reuse.
const keptLetters = 8192

func (m *mailbox) PostUserMessage(content any)   { m.post(letter{content, false}) }
func (m *mailbox) PostSystemMessage(content any) { m.post(letter{content, true}) }
func (m *mailbox) Start()                        {}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.invoker, m.dispatcher, m.runOnce = invoker, dispatcher, m.run
}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.letters)
}

func (m *mailbox) post(l letter) {
	m.mu.Lock()
	m.letters = append(m.letters, l)
	idle := !m.scheduled
	m.scheduled = true
	m.mu.Unlock()
	if idle {
		m.dispatcher.Schedule(m.runOnce)
	}
}

// run delivers the letters that are there. Later ones wait for another turn, so a busy actor starves no other.
func (m *mailbox) run() {
	m.mu.Lock()
	letters := m.letters
	m.letters = m.spare
	m.mu.Unlock()

	for _, l := range letters {
		if l.system {
			m.invoker.InvokeSystemMessage(l.content)
		} else {
			m.invoker.InvokeUserMessage(l.content)
		}
	}
	clear(letters)
	if m.spare = letters[:0]; cap(letters) > keptLetters {
		m.spare = nil
	}

	m.mu.Lock()
	more := len(m.letters) > 0
	m.scheduled = more
	m.mu.Unlock()
	if more {
		m.dispatcher.Schedule(m.runOnce)
	}
}
