package host

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/sluice/sluice/internal/engine/msg"
)

// A mailbox is an unbounded actor.Mailbox that lives inside its Actor. Unlike the stock one it
// allocates nothing to wake, and lets go of a burst's memory. Our actors never report a
// failure to protoactor-go, so nothing suspends a mailbox, and one queue serves both kinds of message.
type mailbox struct {
	mu        sync.Mutex
	letters   []letter
	scheduled bool

	scheduler *Scheduler
	invoker   actor.MessageInvoker
	// spare is the queue that was read last, and output is the running worker's. Both belong to run.
	spare  []letter
	output *msg.Output
}

// A letter's content has protoactor-go's type for messages.
type letter struct {
	content any
	system  bool
}

// keptLetters is the largest queue that a mailbox keeps for reuse.
const keptLetters = 8192

func (m *mailbox) PostUserMessage(content any)   { m.post(letter{content, false}) }
func (m *mailbox) PostSystemMessage(content any) { m.post(letter{content, true}) }
func (m *mailbox) Start()                        {}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.letters)
}

func (m *mailbox) post(l letter) {
	m.mu.Lock()
	m.letters = append(m.letters, l)
	m.unlockAndSchedule()
}

// runOn lets the mailbox deliver its letters.
func (m *mailbox) runOn(s *Scheduler) {
	m.mu.Lock()
	m.scheduler = s
	m.unlockAndSchedule()
}

// unlockAndSchedule asks for a turn on the scheduler, if there are letters and no turn is due.
func (m *mailbox) unlockAndSchedule() {
	needed := len(m.letters) > 0 && !m.scheduled && m.scheduler != nil
	m.scheduled = m.scheduled || needed
	m.mu.Unlock()
	if needed {
		m.scheduler.schedule(m)
	}
}

// run delivers the letters that are there. Later ones wait for another turn, so a busy actor starves no other.
func (m *mailbox) run(output *msg.Output) {
	m.mu.Lock()
	letters := m.letters
	m.letters = m.spare
	m.mu.Unlock()

	m.output = output
	for _, l := range letters {
		if l.system {
			m.invoker.InvokeSystemMessage(l.content)
		} else {
			m.invoker.InvokeUserMessage(l.content)
		}
	}
	clear(letters)
	m.spare = letters[:0]
	if cap(letters) > keptLetters {
		m.spare = nil
	}

	m.mu.Lock()
	m.scheduled = false
	m.unlockAndSchedule()
}
