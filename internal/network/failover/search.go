package failover

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
)

const (
	// headStart is how long a node has to greet before the next one is dialled too.
	headStart = time.Second
	// trustFor is how long after an answer a connection is used without a greeting.
	trustFor = time.Second
)

// A search is one question's way through the nodes. It belongs to the asker's goroutine.
type search[C io.Closer] struct {
	pool     *Pool[C]
	untried  []target[C]
	failures Failures
	muted    *driver.MutedError
	// final says that the last failure is one that every node would repeat.
	final bool
}

// A target is one way to reach a member.
type target[C io.Closer] struct {
	member *member[C]
	// redial rules out the member's idle connections.
	redial bool
	// addr is empty until the member's host has been resolved.
	addr string
}

// An attempt tries to get a greeted connection to a target, on a goroutine of its own.
type attempt[C io.Closer] struct {
	target[C]
	// link is the idle connection to begin with, if any, and in the end the greeted one, if any.
	link   *link[C]
	reused bool
	err    error
}

func newSearch[C io.Closer](p *Pool[C], members []*member[C]) *search[C] {
	s := &search[C]{pool: p}
	for _, m := range members {
		s.untried = append(s.untried, target[C]{member: m})
	}
	return s
}

func (s *search[C]) run(ctx context.Context, q Question[C], subjects []uint64) error {
	for l := s.connect(ctx); l != nil; l = s.connect(ctx) {
		err := s.ask(ctx, l, q)
		if err == nil {
			s.pool.noteAnswer(l.member, subjects)
			return nil
		}
		s.fail(l.member, err, true)
	}
	if s.muted != nil && !s.final {
		return s.muted
	}
	if err := ctx.Err(); err != nil && len(s.failures) == 0 {
		return err
	}
	return s.failures
}

// ask keeps the connection after an answer, and closes it after an error or a panic.
func (s *search[C]) ask(ctx context.Context, l *link[C], q Question[C]) error {
	answered := false
	defer func() {
		if !answered {
			l.conn.Close()
		}
	}()
	if err := q(ctx, l.conn); err != nil {
		return err
	}
	answered = true
	l.answeredAt, l.greetedOnly = time.Now(), false
	s.pool.noteThrottle(l)
	s.pool.keep(l)
	return nil
}

// connect returns the first connection to be greeted, or nil if no untried target gives
// one. It returns only after all of its attempts have ended, so it leaves no goroutine.
func (s *search[C]) connect(ctx context.Context) (winner *link[C]) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended, resolved := make(chan *attempt[C]), make(chan []target[C])
	// slow is nil while the next attempt may start.
	var slow <-chan time.Time
	for running := 0; ; {
		if slow == nil && ctx.Err() == nil && !s.final {
			if a := s.next(); a != nil {
				running++
				slow = time.After(s.patience(ctx))
				go func() {
					s.pool.reach(ctx, a, resolved)
					ended <- a
				}()
			}
		}
		if running == 0 {
			return winner
		}
		select {
		case <-slow:
			slow = nil
		case others := <-resolved:
			s.untried = append(others, s.untried...)
		case a := <-ended:
			running--
			slow = nil
			if winner != nil || s.final {
				s.putBack(a)
			} else {
				winner = s.judge(a)
			}
			if winner != nil || s.final {
				stop()
			}
		}
	}
}

// patience is the head start of an attempt, which is shorter if the untried targets would not all get one otherwise.
func (s *search[C]) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(headStart, time.Until(deadline)/time.Duration(len(s.untried)+1))
	}
	return headStart
}

// next returns an attempt at the next target that may be asked, or nil.
func (s *search[C]) next() *attempt[C] {
	for len(s.untried) > 0 {
		a := &attempt[C]{target: s.untried[0]}
		s.untried = s.untried[1:]
		node, named := s.pool.nodeOf(a.member)
		if !named && s.muted != nil {
			continue // a seed may be the muted node under another name
		}
		if wait := s.pool.muteLeft(node.ID); wait > 0 {
			s.noteMuted(wait)
			continue
		}
		if !a.redial {
			a.link = s.pool.takeIdle(a.member)
		}
		if a.reused = a.link != nil; a.reused {
			// The connection may have been cut while it was idle, which says nothing about the node.
			s.untried = slices.Insert(s.untried, 0, target[C]{member: a.member, redial: true})
		}
		return a
	}
	return nil
}

// judge returns the attempt's connection if it may take the question.
func (s *search[C]) judge(a *attempt[C]) *link[C] {
	if a.err != nil {
		s.fail(a.member, a.err, false)
		return nil
	}
	node, _ := s.pool.nodeOf(a.member)
	if wait := s.pool.muteLeft(node.ID); wait > 0 {
		s.noteMuted(wait)
		s.pool.keep(a.link)
		return nil
	}
	return a.link
}

// putBack disposes of an attempt that was overtaken. Its target gets another try if the winner fails to answer.
func (s *search[C]) putBack(a *attempt[C]) {
	if a.err == nil {
		a.link.conn.Close()
	}
	s.pool.noteFailure(a.member)
	if !a.reused {
		s.untried = slices.Insert(s.untried, 0, a.target)
	}
}

func (s *search[C]) fail(m *member[C], err error, greeted bool) {
	s.pool.noteFailure(m)
	s.failures = append(s.failures, Failure{Addr: m.addr, Seed: s.pool.isSeed(m), Greeted: greeted, Err: err})
	s.final = s.pool.config.Final != nil && s.pool.config.Final(err)
}

func (s *search[C]) noteMuted(wait time.Duration) {
	if s.muted == nil || wait < s.muted.Wait {
		s.muted = &driver.MutedError{Wait: wait}
	}
}

// reach carries out an attempt. If its host has further addresses, it sends their targets to resolved.
func (p *Pool[C]) reach(ctx context.Context, a *attempt[C], resolved chan<- []target[C]) {
	defer func() {
		// Dial runs the user's code for credentials, and the engine cannot recover a panic on this goroutine.
		if cause := recover(); cause != nil {
			a.err = fmt.Errorf("panic: %v", cause)
		}
		if a.err != nil && a.link != nil {
			a.link.conn.Close()
		}
	}()
	if a.reused && (a.link.greetedOnly || time.Since(a.link.answeredAt) < trustFor) {
		// A connection whose greeting was throttled is not greeted again, or its question might never be sent.
		return
	}
	if !a.reused {
		if a.link, a.err = p.dial(ctx, &a.target, resolved); a.err != nil {
			return
		}
	}
	if a.err = p.config.Greet(ctx, a.link.conn); a.err == nil {
		a.link.greetedOnly = true
		p.noteThrottle(a.link)
	}
}

func (p *Pool[C]) dial(ctx context.Context, t *target[C], resolved chan<- []target[C]) (*link[C], error) {
	if t.addr == "" {
		targets, err := p.resolve(ctx, t.member)
		if err != nil {
			return nil, err
		}
		*t = targets[0]
		resolved <- targets[1:]
	}
	node, _ := p.nodeOf(t.member)
	conn, err := p.config.Dial(ctx, node, t.addr)
	if err != nil {
		return nil, err
	}
	return &link[C]{conn: conn, member: t.member}, nil
}

// resolve returns a target for each address of the member's host, and at least one.
func (p *Pool[C]) resolve(ctx context.Context, m *member[C]) ([]target[C], error) {
	if p.config.Resolve == nil {
		return []target[C]{{member: m, redial: true, addr: m.addr}}, nil
	}
	host, port, err := net.SplitHostPort(m.addr)
	if err != nil {
		return nil, err
	}
	ips, err := p.config.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("%s has no address", host)
	}
	targets := make([]target[C], len(ips))
	for i, ip := range ips {
		targets[i] = target[C]{member: m, redial: true, addr: net.JoinHostPort(ip, port)}
	}
	return targets, nil
}
