package actors

import (
	"container/heap"
	"time"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/throttle"
)

// The dispatcher's messages, besides *wakeup, *offer and *answered.
type (
	// tick is the timer.
	tick struct{}
	// tend has links send. It goes to the back of the mailbox, so that the buckets ahead of it share a request.
	tend struct{}
	// hurry makes the records of this epoch, and of earlier ones, due.
	hurry int64
	// cramped makes the records accepted so far due, because somebody needs their memory.
	cramped struct{}
	// muted says that a node has announced a throttle time.
	muted struct {
		nodeID string
		wait   time.Duration
	}
	// connected says that a dial has succeeded.
	connected struct{ conn *connection }
	// disconnected says that a dial has failed, or that a connection has ended.
	disconnected struct {
		conn *connection
		err  error
	}
)

func (tick) isMessage()         {}
func (tend) isMessage()         {}
func (hurry) isMessage()        {}
func (cramped) isMessage()      {}
func (muted) isMessage()        {}
func (connected) isMessage()    {}
func (disconnected) isMessage() {}

// The dispatcher decides when batches go, and which share a request. It keeps
// every time that matters in one heap under one timer, and never polls.
type dispatcher struct {
	address
	engine  *Engine
	permits throttle.Permits

	alarms alarms
	timer  *time.Timer
	armed  mono.Time

	// links are those in use, and touched are those that the next tend looks at.
	links   set[*link]
	touched []*link
	// Records skip the rest of their linger if they are of the epoch hurried or an earlier one, or due by the horizon.
	hurried int64
	horizon mono.Time
	// era counts recoveries from panics. A slot of an earlier one means nothing.
	era int
}

func newDispatcher(e *Engine) *dispatcher {
	d := &dispatcher{engine: e, armed: mono.Never}
	d.permits = throttle.NewPermits(e.settings.RequestsPerSecond, e.settings.BytesPerSecond)
	d.timer = time.AfterFunc(time.Hour, func() { d.send(tick{}) })
	d.timer.Stop()
	e.system.spawn(&d.address, "dispatcher", d, e.system.quick)
	return d
}

func (d *dispatcher) receive(m message, now mono.Time) {
	switch m := m.(type) {
	case *wakeup:
		d.hear(m, now)
		*m = wakeup{}
		spareWakeups.Put(m)
	case *offer:
		d.accept((*flight)(m), now)
	case *answered:
		if l := m.conn.link; l.conn == m.conn {
			l.answered((*request)(m), now)
			d.touch(l)
		}
	case tend:
		d.tend(now)
	case tick:
		d.ring(now)
	case hurry, cramped:
		d.noteHaste(m)
		d.hurry(now)
	case muted:
		for _, l := range d.links.list() {
			if l.node.ID == m.nodeID {
				l.muted(m.wait)
				d.touch(l)
			}
		}
	case connected:
		if l := m.conn.link; l.conn == m.conn {
			l.connected(now)
			d.touch(l)
		}
	case disconnected:
		if l := m.conn.link; l.conn == m.conn {
			l.disconnect(m.err, now)
			d.touch(l)
		}
	}
	if next := d.alarms.next(); next < d.armed {
		d.armed = next
		d.timer.Reset(next.Sub(now))
	}
}

// recoverFrom keeps the holds and forgets the rest. The connections report
// on what they had written, and the buckets take back what they had not.
func (d *dispatcher) recoverFrom(m message, cause error, _ mono.Time) {
	d.noteHaste(m)
	d.era++
	d.alarms, d.touched, d.armed = nil, nil, mono.Never
	for l := range d.links.take() {
		l.reset(cause)
	}
	for _, b := range d.engine.buckets.list() {
		b.send(restate)
	}
}

// hear takes in a bucket's latest statement.
func (d *dispatcher) hear(w *wakeup, now mono.Time) {
	s := &w.bucket.slot
	if s.era != d.era {
		*s = slot{era: d.era}
	}
	if s.wakeup.cohort != w.cohort || s.wakeup.link != w.link {
		d.unlist(s)
	}
	s.wakeup, s.alarm.slot = *w, s
	d.place(s, now)
}

// place lists a bucket with its link if it may send, and sets its alarm for the next change.
func (d *dispatcher) place(s *slot, now mono.Time) {
	w := &s.wakeup
	wake := w.alarm
	switch {
	case s.draining:
	case w.gone:
		w.bucket.forget()
	case w.link == nil:
	case w.eligible > now:
		d.unlist(s)
		wake = min(wake, w.eligible)
	default:
		if s.list == nil {
			w.link.ready.push(s)
		}
		if s.setDue(w.due <= max(now, d.horizon) || w.epoch <= d.hurried); !s.due {
			wake = min(wake, w.due)
		}
		if s.due || w.link.conn == nil {
			d.touch(w.link)
		}
	}
	d.alarms.set(&s.alarm, wake)
}

func (d *dispatcher) unlist(s *slot) {
	if s.list != nil {
		s.unpark()
		s.list.remove(s)
		d.touch(s.wakeup.link)
	}
}

// ring handles the alarms that are due. One may come early or twice, so each is checked against the clock.
func (d *dispatcher) ring(now mono.Time) {
	d.armed = mono.Never
	for d.alarms.next() <= now {
		a := heap.Pop(&d.alarms).(*alarmClock)
		if a.link != nil {
			d.touch(a.link)
			continue
		}
		if w := &a.slot.wakeup; w.alarm <= now {
			w.alarm = mono.Never
			w.bucket.send(alarm)
		}
		d.place(a.slot, now)
	}
}

func (d *dispatcher) noteHaste(m message) {
	switch m := m.(type) {
	case hurry:
		d.hurried = max(d.hurried, int64(m))
	case cramped:
		// The clock is read after the flag is cleared, to cover every sender who found it set.
		d.engine.cramped.Store(false)
		d.horizon = d.engine.clock.Now().Add(d.engine.settings.Linger)
	}
}

// hurry looks for lingering buckets that have become due.
func (d *dispatcher) hurry(now mono.Time) {
	for l := range d.links.members { // nobody else changes them
		for s := l.ready.first; s != nil && l.ready.due < l.ready.length; s = s.next {
			if !s.due {
				d.place(s, now)
			}
		}
	}
}

func (d *dispatcher) touch(l *link) {
	if l.touched {
		return
	}
	if l.touched = true; !l.inUse {
		l.inUse = true
		for _, former := range d.links.list() {
			if former.node.ID == l.node.ID && former.gets() == l.gets() {
				l.inherit(former)
			}
		}
		d.links.add(l)
	}
	if d.touched = append(d.touched, l); len(d.touched) == 1 {
		d.send(tend{})
	}
}

// tend lets each touched link do what it can, and sets its alarm.
func (d *dispatcher) tend(now mono.Time) {
	for i := 0; i < len(d.touched); i++ {
		l := d.touched[i]
		l.expire(now)
		d.unpark(l, now)
		wake := min(d.advance(l, now), l.review(now))
		if l.touched = false; wake == mono.Never && l.unused() {
			l.inUse = false
			d.links.remove(l)
		}
		d.alarms.set(&l.alarm, wake)
	}
	clear(d.touched)
	d.touched = d.touched[:0]
}
