package deliver

import (
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/messages"
)

// maxSlice is the most results in one slice. A slice of this size is still in the cache when the reader gets it.
const maxSlice = 512

// Slices starts the stream's pump, and returns a channel of slices of results. It is closed after the last.
// convert, unless nil, is applied to each result.
func Slices(s *Stream, convert func(messages.Result) messages.Result) <-chan []messages.Result {
	out := make(chan []messages.Result)
	send := func(items []item) {
		for some := range slices.Chunk(items, maxSlice) {
			results := make([]messages.Result, len(some))
			var cost int64
			for i := range some {
				some[i].result(&results[i])
				cost += some[i].cost
			}
			for i := 0; convert != nil && i < len(results); i++ {
				results[i] = convert(results[i])
			}
			out <- results
			s.markRead(len(some), cost)
		}
	}
	go func() {
		defer close(out)
		for last := false; !last; {
			<-s.arrived
			last = s.take(send)
		}
	}()
	return out
}

// A buffer in the channel of results spares a stream a switch of goroutines for every result. A channel cannot
// be resized, so streams get the large buffer only while all large buffers together stay within a small part of the limit.
const (
	largeBuffer, smallBuffer = 256, 8
	largeBuffersPerShare     = 8
)

// Values starts the stream's pump, and returns a channel with one converted result for each record. It is closed after the last.
func Values[T any](s *Stream, convert func(messages.Result) T) <-chan T {
	buffer, bytes := largeBuffer, largeBuffer*int64(reflect.TypeFor[T]().Size())
	if total := s.shared.largeBuffers.Add(bytes); total > s.shared.CallerShare/largeBuffersPerShare {
		s.shared.largeBuffers.Add(-bytes)
		buffer, bytes = smallBuffer, 0
	}
	p := &pump[T]{stream: s, convert: convert, out: make(chan T, buffer)}
	go func() {
		defer s.shared.largeBuffers.Add(-bytes)
		p.run()
	}()
	return p.out
}

// A pump sends results one by one. They stay charged to the memory limit while they sit in the channel's buffer.
type pump[T any] struct {
	stream  *Stream
	convert func(messages.Result) T
	out     chan T
	// costs is those of the results that have been sent and not yet marked as read.
	costs fifo.Queue[int64]
}

// run sends results until the last. Nothing signals that the reader has taken a result from the buffer,
// so when the pump has nothing else to do it looks, at growing intervals, until the buffer is empty.
func (p *pump[T]) run() {
	const firstLook, lastLook = 200 * time.Microsecond, time.Second
	look := time.NewTimer(lastLook)
	defer look.Stop()
	for last, interval := false, firstLook; !last; {
		if read := p.markRead(len(p.out)); read > 0 {
			interval = firstLook
		}
		if p.costs.Len() > 0 {
			look.Reset(interval)
		} else {
			look.Stop()
		}
		select {
		case <-look.C:
			interval = min(2*interval, lastLook)
		case <-p.stream.arrived:
			last, interval = p.stream.take(p.send), firstLook
		}
	}
	p.markRead(0)
	close(p.out)
}

func (p *pump[T]) send(items []item) {
	var result messages.Result
	for i := range items {
		items[i].result(&result)
		value := p.convert(result)
		select {
		case p.out <- value:
		default:
			p.markRead(len(p.out)) // Otherwise a slow reader would be taken for an absent one.
			p.out <- value
		}
		p.costs.Push(items[i].cost)
		if p.costs.Len() >= 2*cap(p.out) {
			p.markRead(len(p.out))
		}
	}
}

// markRead marks all results that were sent as read, but for the last few, and returns how many it marked.
func (p *pump[T]) markRead(stillUnread int) int {
	read := p.costs.Len() - stillUnread
	var cost int64
	for range read {
		cost += p.costs.Pop()
	}
	if read > 0 {
		p.stream.markRead(read, cost)
	}
	return read
}
