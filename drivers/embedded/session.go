package embedded

import (
	"bufio"
	"context"
	"io"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/network/netio"
)

// A session is a node's end of a connection. It carries out one request at a time.
type session struct {
	node    *Node
	socket  io.ReadWriteCloser
	ctx     context.Context
	cancel  context.CancelFunc
	sending chan struct{} // a lock that may be held while blocked, which a mutex may not under synctest

	in, records *wire.Reader
	out         *wire.Writer
	batches     []batch
	forLookups  bool

	opened time.Time
	// clockLag is how far the client's clock is known to be behind: no frame was really sent before the session opened.
	clockLag time.Duration
}

// serve starts a session. The caller holds the cluster's lock.
func (n *Node) serve(socket io.ReadWriteCloser) {
	s := &session{
		node: n, socket: socket, sending: make(chan struct{}, 1), opened: time.Now(),
		in: wire.NewReader(nil), records: wire.NewReader(nil), out: wire.NewWriter(),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	n.sessions[s] = struct{}{}
	n.counters.Connections++
	n.cluster.goroutines.Go(s.run)
}

func (s *session) run() {
	c := s.node.cluster
	c.observe(s.event(EventConnect))
	for buffered := bufio.NewReader(s); s.step(buffered) == nil; {
	}
	s.close()
	c.locked(func() { delete(s.node.sessions, s) })
	c.observe(s.event(EventDisconnect))
}

func (s *session) step(from io.Reader) error {
	if err := s.in.Next(from); err != nil {
		return err
	}
	if err := s.awaitThaw(); err != nil {
		return err
	}
	s.clockLag = max(s.clockLag, s.opened.Sub(s.in.Sent))
	s.out.Begin()
	switch kind := s.in.Kind(); {
	case kind < wire.Write:
		return s.answerQuestion(kind)
	case kind < wire.Init:
		return s.answerBatches(kind)
	default:
		return s.answerControl(kind)
	}
}

// age returns how long ago the current request was sent, which includes its time in the socket.
func (s *session) age() time.Duration { return time.Since(s.in.Sent) - s.clockLag }

func (s *session) close() {
	s.cancel()
	s.socket.Close()
}

func (s *session) event(kind EventKind) Event {
	return Event{Time: time.Now(), Kind: kind, Node: s.node.id}
}

// Read reads the socket as fast as the node's faults allow.
func (s *session) Read(p []byte) (int, error) {
	if err := s.awaitThaw(); err != nil {
		return 0, err
	}
	c, bandwidth := s.node.cluster, &s.node.faults.bandwidth
	c.locked(func() {
		if rate := bandwidth.bytesPerSecond; rate > 0 {
			p = p[:min(len(p), rate/100+1)] // in small reads, so that the sender sees steady progress
		}
	})
	n, err := s.socket.Read(p)
	if err != nil {
		return n, err
	}
	var debt time.Duration
	c.locked(func() { debt = bandwidth.charge(n, 0) })
	return n, s.sleep(debt)
}

func (s *session) awaitThaw() error {
	var thawed chan struct{}
	s.node.cluster.locked(func() { thawed = s.node.thawed })
	if thawed != nil {
		select {
		case <-thawed:
		case <-s.ctx.Done():
		}
	}
	return s.ctx.Err()
}

func (s *session) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	return netio.Sleep(s.ctx, d)
}

// send writes an answer, and notes the throttle time that it announces.
func (s *session) send(frame []byte, throttle time.Duration) error {
	if err := s.awaitThaw(); err != nil {
		return err
	}
	s.sending <- struct{}{}
	defer func() { <-s.sending }()
	until := time.Now().Add(throttle)
	if _, err := s.socket.Write(frame); err != nil || throttle == 0 {
		return err
	}
	c, from := s.node.cluster, time.Now()
	if !c.config.InMemory {
		from = from.Add(reactionTime)
	}
	c.locked(func() { s.node.announced.add(period{from, until}) })
	return nil
}

// reactionTime is how long a client in real time is given to notice a throttle.
const reactionTime = 100 * time.Millisecond

// count adds a request to the node's counters. The caller holds the cluster's lock.
func (s *session) count(e *Event, counted Counters) {
	e.Sent = s.in.Sent
	e.WhileThrottled = s.node.announced.covers(e.Sent)
	if e.WhileThrottled {
		counted.WhileThrottled = 1
	}
	s.node.counters.add(counted)
}
