package scenario

import (
	"sync"
	"time"

	"github.com/sluice/sluice/drivers/embedded"
)

// A serverLog is every batch of writes that the cluster received, in order.
type serverLog struct {
	mu      sync.Mutex
	batches []batch
}

// A batch is one part of a request, with that request's times and throttle.
type batch struct {
	embedded.Part
	node           string
	sent, received time.Time
	throttle       time.Duration
}

func (l *serverLog) observe(e embedded.Event) {
	if e.Kind != embedded.EventWrite {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range e.Parts {
		l.batches = append(l.batches, batch{Part: part, node: e.Node, sent: e.Sent, received: e.Time, throttle: e.Throttle})
	}
}

// all returns the batches so far. They never change.
func (l *serverLog) all() []batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.batches
}

// during returns the batches received in a phase that has ended.
func (l *serverLog) during(p *phase) []batch {
	return filter(l.all(), func(b batch) bool { return p.covers(b.received) })
}

// untilStored returns how long after a time the node next stored a batch. If it has not, that is until now.
func (l *serverLog) untilStored(node *embedded.Node, since time.Time) time.Duration {
	for _, b := range l.all() {
		if b.node == node.ID() && b.stored() && !b.received.Before(since) {
			return b.received.Sub(since)
		}
	}
	return time.Since(since)
}

// stored is false for a duplicate too.
func (b batch) stored() bool { return b.Answer == "ok" }

func (b batch) bucket() int {
	number, _ := b.Bucket.Number()
	return number
}
