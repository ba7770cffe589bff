package failover

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// headStart is how long a node has to greet before the next one is dialled too.
	headStart = time.Second
	// trustFor is how long after an answer a connection is used without a greeting.
	trustFor = time.Second
)

type greetFirstKey struct{}

// GreetFirst has the questions asked under the returned context greet even a node that has just answered.
// A node that has frozen since then is passed over, and cannot use up all of a short deadline.
func GreetFirst(ctx context.Context) context.Context {
	return context.WithValue(ctx, greetFirstKey{}, true)
}

// A search is one question's way through the nodes. Its methods run on the asker's goroutine, with the pool locked.
type search[C io.Closer] struct {
	*Pool[C]
	subjects []uint64
	untried  []*attempt[C]
	failures Failures
	muted    *driver.MutedError
	// final says that the last failure is one that every node would repeat.
	final bool
}

// An attempt is one step towards a greeted connection to a member, and runs on a goroutine of its own.
// It greets on an idle link if it has one, or else dials addr if it has one, or else resolves the member's host.
type attempt[C io.Closer] struct {
	member *member[C]
	// mayReuse is set for a member's first attempt, which takes an idle link if there is one.
	mayReuse bool
	link     *link[C]
	addr     string

	resolved []string
	greeted  bool
	err      error
}

func (s *search[C]) run(ctx context.Context, q Question[C], members ...*member[C]) error {
	for _, m := range members {
		s.untried = append(s.untried, &attempt[C]{member: m, mayReuse: true})
	}
	slices.SortStableFunc(s.untried, func(a, b *attempt[C]) int {
		return cmp.Or(cmp.Compare(s.rank(a.member), s.rank(b.member)), len(b.member.idle)-len(a.member.idle))
	})
	for a := s.connect(ctx); a != nil; a = s.connect(ctx) {
		err := s.ask(ctx, a.link, q)
		if err == nil {
			s.noteAnswer(a)
			return nil
		}
		s.noteFailure(a.member, err, true)
	}
	switch {
	case s.muted != nil && !s.final:
		return s.muted
	case ctx.Err() != nil && len(s.failures) == 0:
		return ctx.Err()
	}
	return s.failures
}

// rank is lower the longer ago a member last failed or answered about the subjects. Seeds rank after all nodes.
func (s *search[C]) rank(m *member[C]) int64 {
	last := m.failed
	for _, subject := range s.subjects {
		last = max(last, m.answered[subject])
	}
	if m.id == "" {
		return last + math.MaxInt64/2
	}
	return last
}

// ask runs the question with the pool unlocked. It closes the connection after an error or a panic.
func (s *search[C]) ask(ctx context.Context, l *link[C], q Question[C]) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	answered := false
	defer func() {
		if !answered {
			l.conn.Close()
		}
	}()
	err := q(ctx, l.conn)
	answered = err == nil
	return err
}

// connect returns the first attempt to end with a greeted connection, or nil if none
// does. It returns only after all that it started have ended, so it leaves no goroutine.
func (s *search[C]) connect(ctx context.Context) (winner *attempt[C]) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan *attempt[C])
	for running := 0; ; {
		var overdue <-chan time.Time
		if a := s.next(ctx); a != nil {
			running++
			overdue = time.After(s.patience(ctx))
			node := a.member.node()
			go func() {
				a.err = a.run(ctx, &s.config, node)
				ended <- a
			}()
		}
		if running == 0 {
			return winner
		}
		var a *attempt[C]
		s.mu.Unlock()
		select {
		case <-overdue:
		case a = <-ended:
		}
		s.mu.Lock()
		if a != nil {
			running--
			winner = cmp.Or(winner, s.settle(a, winner != nil || s.final))
		}
		if winner != nil || s.final {
			stop()
		}
	}
}

// patience is the head start of an attempt, which is shorter if the untried ones would not all get one otherwise.
func (s *search[C]) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(headStart, time.Until(deadline)/time.Duration(len(s.untried)+1))
	}
	return headStart
}

// next takes the next attempt that may start, or returns nil.
func (s *search[C]) next(ctx context.Context) *attempt[C] {
	for len(s.untried) > 0 && ctx.Err() == nil && !s.final {
		a, m := s.untried[0], s.untried[0].member
		s.untried = s.untried[1:]
		switch wait, last := s.muteLeft(m), len(m.idle)-1; {
		case m.id == "" && s.muted != nil: // a seed may be the muted node under another name
		case wait > 0:
			s.noteMuted(wait)
		case a.mayReuse && last >= 0:
			a.link, m.idle = m.idle[last], m.idle[:last]
			a.link.expiry.Stop()
			s.tryNext(m, "") // the connection may have been cut while it was idle, which says nothing about the node
			return a
		default:
			return a
		}
	}
	return nil
}

// tryNext puts attempts to dial a member at the head of the queue. An empty address has its host resolved first.
func (s *search[C]) tryNext(m *member[C], addrs ...string) {
	for i, addr := range addrs {
		s.untried = slices.Insert(s.untried, i, &attempt[C]{member: m, addr: addr})
	}
}

func (a *attempt[C]) run(ctx context.Context, config *Config[C], node driver.Node) (err error) {
	defer netio.Recover(&err)
	switch {
	case a.link == nil && a.addr == "":
		a.resolved, err = config.Resolve.Resolve(ctx, node.Addr)
		return err
	case a.link == nil:
		conn, err := config.Dial(ctx, node, a.addr)
		if err != nil {
			return err
		}
		a.link = &link[C]{conn: conn}
	case a.link.greetedOnly || time.Since(a.link.answeredAt) < trustFor && ctx.Value(greetFirstKey{}) == nil:
		// A connection whose greeting was throttled is not greeted again, or its question might never be sent.
		return nil
	}
	err = config.Greet(ctx, a.link.conn)
	a.greeted = err == nil
	return err
}

// settle takes in an attempt that has ended, and returns it if its connection may take the question.
func (s *search[C]) settle(a *attempt[C], overtaken bool) *attempt[C] {
	m := a.member
	if a.greeted {
		a.link.greetedOnly = true
		s.noteThrottle(a)
	}
	if a.link != nil && (overtaken || a.err != nil) {
		a.link.conn.Close()
	}
	switch wait := s.muteLeft(m); {
	case overtaken:
		s.clock++
		m.failed = s.clock
		// The member gets another try if the winner fails to answer. For a reused link, next has queued that already.
		if reused := a.link != nil && a.addr == ""; !reused {
			s.tryNext(m, a.addr)
		}
	case a.err != nil:
		s.noteFailure(m, a.err, false)
	case a.link == nil:
		s.tryNext(m, a.resolved...)
	case wait > 0:
		s.noteMuted(wait)
		s.keep(m, a.link)
	default:
		return a
	}
	return nil
}

func (s *search[C]) noteAnswer(a *attempt[C]) {
	m := a.member
	if len(m.answered) >= maxSubjects {
		clear(m.answered)
	}
	s.clock++
	for _, subject := range s.subjects {
		m.answered[subject] = s.clock
	}
	m.failed, a.link.answeredAt, a.link.greetedOnly = 0, time.Now(), false
	s.noteThrottle(a)
	s.keep(m, a.link)
}

func (s *search[C]) noteFailure(m *member[C], err error, greeted bool) {
	s.clock++
	m.failed = s.clock
	s.failures = append(s.failures, Failure{ID: m.id, Addr: m.addr, Seed: slices.Contains(s.config.Seeds, m.addr), Greeted: greeted, Err: err})
	s.final = s.config.Final != nil && s.config.Final(err)
}

// noteThrottle mutes a node if its latest answer asked for that.
func (s *search[C]) noteThrottle(a *attempt[C]) {
	if s.config.Throttle != nil && s.config.Throttle(a.link.conn) > 0 {
		s.config.Mutes.Mute(a.member.node().ID, s.config.Throttle(a.link.conn))
	}
}

func (s *search[C]) noteMuted(wait time.Duration) {
	if s.muted == nil || wait < s.muted.Wait {
		s.muted = &driver.MutedError{Wait: wait}
	}
}
