package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// producerIDs hands out producer ids to the buckets of one cluster, or of one lookup. The
// buckets share the current id, each counting from 0. When one of them has spent that id,
// a new id is fetched, and every bucket that asks from then on gets the new one.
type producerIDs struct {
	transport *Transport

	mu      sync.Mutex
	current driver.Identity
	// used says that a bucket which numbered batches under the current id has stopped.
	used bool
	// waiting is the buckets that the fetch under way will answer. There is no fetch if it is empty.
	waiting  []*msg.Bucket
	failures int
	retryAt  mono.Time
}

// NewProducerIDs returns an address that answers msg.NeedProducerID.
func (t *Transport) NewProducerIDs() msg.Address { return &producerIDs{transport: t} }

// Send implements msg.Address.
func (p *producerIDs) Send(m msg.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch m := m.(type) {
	case msg.ProducerIDUsed:
		p.used = p.used || m.ID == p.current
	case msg.NeedProducerID:
		if p.current.Valid && p.current != m.Spent && !p.used {
			m.Bucket.Send(msg.ProducerID{ID: p.current})
			return
		}
		p.waiting = append(p.waiting, m.Bucket)
		if len(p.waiting) == 1 {
			previous, at := p.current, p.retryAt
			p.transport.tasks.Go(func() { p.fetch(m.Table, previous, at) })
		}
	}
}

// fetch makes one attempt, not before the given time. After a failure, the buckets that still have records ask again.
func (p *producerIDs) fetch(table driver.Table, previous driver.Identity, at mono.Time) {
	t := p.transport
	select {
	case <-time.After(at.Sub(t.Clock.Now())):
	case <-t.ctx.Done():
		return
	}
	var answer msg.ProducerID
	answer.Err = t.call(t.ctx, func(ctx context.Context) (err error) {
		answer.ID, err = t.Cluster.Identity(ctx, table, previous)
		return err
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	if answer.Err == nil {
		p.current, p.used, p.failures = answer.ID, false, 0
	} else {
		pause := backoff.Ordinary.Delay(p.failures, rand.Float64())
		if muted, ok := errors.AsType[*driver.MutedError](answer.Err); ok {
			pause = max(pause, muted.Wait)
		}
		p.failures, p.retryAt = p.failures+1, t.Clock.Now().Add(pause)
	}
	for _, b := range p.waiting {
		b.Send(answer)
	}
	p.waiting = nil
}
