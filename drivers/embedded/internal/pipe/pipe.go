// Package pipe is a connection in memory that buffers as a socket does.
// It blocks only on a sync.Cond, which testing/synctest counts as durable.
package pipe

import (
	"bytes"
	"io"
	"net"
	"sync"
	"syscall"
)

// Capacity is how many bytes may be written in one direction before the other end reads any.
const Capacity = 256 << 10

// An End is one end of a connection.
type End struct{ in, out *stream }

// New returns the two ends of a connection.
func New() (*End, *End) {
	a, b := newStream(), newStream()
	return &End{in: a, out: b}, &End{in: b, out: a}
}

type stream struct {
	mu                     sync.Mutex
	changed                sync.Cond
	unread                 bytes.Buffer
	readerGone, writerGone bool
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

// Read returns io.EOF only after everything that the other end wrote before it closed.
func (e *End) Read(p []byte) (int, error) {
	s := e.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerGone:
			return 0, net.ErrClosed
		case s.unread.Len() > 0:
			s.changed.Broadcast()
			return s.unread.Read(p)
		case s.writerGone:
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

// Write blocks while the buffer is full.
func (e *End) Write(p []byte) (written int, err error) {
	s := e.out
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writerGone:
			return written, net.ErrClosed
		case s.readerGone:
			return written, syscall.EPIPE
		}
		n := min(len(p)-written, Capacity-s.unread.Len())
		if n > 0 {
			s.unread.Write(p[written : written+n])
			written += n
			s.changed.Broadcast()
		}
		if written == len(p) {
			return written, nil
		}
		s.changed.Wait()
	}
}

// Close interrupts the reads and writes of both ends.
func (e *End) Close() error {
	e.in.leave(&e.in.readerGone)
	e.out.leave(&e.out.writerGone)
	return nil
}

func (s *stream) leave(gone *bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*gone = true
	s.changed.Broadcast()
}
