package actors

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
)

// identities hands out producer identities to the buckets of a client, or of
// one lookup. They share the current one, each counting from 0, and one that
// has spent it moves everybody who asks from then on to the next.
type identities struct {
	engine *Engine

	mu      sync.Mutex
	current driver.Identity
	// retired says that a bucket which used current has gone. Its successor must not repeat its numbers.
	retired  bool
	waiting  map[*bucket]struct{}
	fetching bool
	failures int
	err      error
}

// refusedIdentity tells a bucket that the cluster will not give it an identity.
type refusedIdentity struct{ err error }

func (refusedIdentity) isMessage() {}

// get returns an identity other than the spent one, or else has b look again when there may be one.
func (ids *identities) get(b *bucket, spent driver.Identity) (driver.Identity, bool) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.current.Valid && ids.current != spent && !ids.retired {
		return ids.current, true
	}
	if ids.waiting == nil {
		ids.waiting = map[*bucket]struct{}{}
	}
	ids.waiting[b] = struct{}{}
	if !ids.fetching {
		ids.fetching = true
		previous := ids.current
		ids.engine.io.start(func() { ids.fetch(b.dest.snapshot, previous) })
	}
	return driver.Identity{}, false
}

// retire notes that a bucket which has used the identity is gone.
func (ids *identities) retire(used driver.Identity) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.retired = ids.retired || used.Valid && used == ids.current
}

// fetch makes one attempt. Buckets that still have records will ask for another.
func (ids *identities) fetch(table driver.Table, previous driver.Identity) {
	e := ids.engine
	id, err := ids.ask(table, previous)

	ids.mu.Lock()
	if ids.err = err; err == nil {
		ids.current, ids.retired, ids.failures = id, false, 0
		ids.release(look)
		ids.mu.Unlock()
		return
	}
	pause := backoff.Ordinary.Delay(ids.failures, rand.Float64())
	if muted, ok := errors.AsType[*driver.MutedError](err); ok {
		pause = max(pause, muted.Wait)
	}
	if ids.failures++; driver.IsPermanent(err) {
		ids.release(refusedIdentity{err})
		ids.fetching = true
	}
	ids.mu.Unlock()

	select {
	case <-time.After(pause):
	case <-e.ctx.Done():
	}
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.release(look)
}

func (ids *identities) ask(table driver.Table, previous driver.Identity) (_ driver.Identity, err error) {
	e := ids.engine
	ctx, cancel := context.WithTimeout(e.ctx, e.lookupTimeout())
	defer cancel()
	defer e.survive(&err)
	return e.cluster.Identity(ctx, table, previous)
}

// release tells the waiting buckets, and allows another fetch. The lock is held.
func (ids *identities) release(m message) {
	for b := range ids.waiting {
		b.send(m)
	}
	ids.waiting, ids.fetching = nil, false
}

func (ids *identities) lastError() error {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return ids.err
}
