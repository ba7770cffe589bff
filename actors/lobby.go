package actors

import (
	"bytes"
	"sync"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A lobby holds the records of one table whose bucket is not known.
//
// Its lock is what keeps order across a lookup. Routes are published under
// it, after the waiting records have been moved to their buckets, and a sender
// who missed checks under it that the routes are still the same. So no record
// can reach a bucket ahead of an earlier one from the same goroutine.
type lobby struct {
	table   *table
	account batching.Account
	courier courier

	mu   sync.Mutex
	line batching.Line
	// misses has the spaces that records wait for, and whether any of those is a write.
	misses map[string]bool
	// wish stands in for records that found no room, so that their lookup happens too.
	wish *wish
	// unsifted says that buckets have handed records back.
	unsifted  bool
	fence     fence
	fenceEnds mono.Time
	closed    bool
	// launched counts the table's lookups that have begun.
	launched int
}

type wish struct {
	space   string
	key     []byte
	writing bool
}

// A fence sends all of a table's records to the lobby while one waits for a newer schema, so that none overtakes it.
type fence uint8

const (
	fenceDown fence = iota
	fenceUp
	fenceAsked
)

// maxFence keeps one bad record from stopping a table whose lookups are slow.
const maxFence = time.Second

// lobbyBatch keeps the scan for an expired record short.
var lobbyBatch = batching.Size{Bytes: maxCharge, Records: 1024}

func (l *lobby) open(t *table) {
	l.table = t
	l.account.Open(t.engine.ledger, false)
	l.courier = courier{engine: t.engine, account: &l.account}
}

// enter adds an entry that missed in the routes seen, for the given reason if any.
// It returns shut if those routes are out of date.
func (l *lobby) enter(seen *routes, h *batching.Header, e *batching.Entry, paid *batching.Credit, why error, now mono.Time) receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.table.engine.aborted.Load() || l.table.routes.Load() != seen {
		return shut
	}
	joined := *e
	if joined.Epoch = l.table.engine.epochs.Join(1); joined.Epoch == nil {
		return shut
	}
	defer l.table.ring()
	if paid != nil {
		l.account.Deposit(*paid)
	} else if l.account.Charge(int64(e.Charge), 0) == 0 && !(isGet(e) && l.account.BorrowForGet(int64(e.Charge))) {
		joined.Epoch.Leave(1)
		l.wish = &wish{h.Space, bytes.Clone(e.Record.Key), !isGet(e)}
		return noRoom
	}
	if driver.IsMisfit(why) {
		fenced := *seen
		fenced.fenced, l.fence, l.fenceEnds = true, fenceUp, now.Add(maxFence)
		l.table.routes.Store(&fenced)
	}
	h.NextLookup = l.launched + 1
	l.keep(h, &joined, now)
	return taken
}

func (l *lobby) keep(h *batching.Header, e *batching.Entry, opened mono.Time) {
	if l.misses == nil {
		l.misses = map[string]bool{}
	}
	l.misses[h.Space] = l.misses[h.Space] || !isGet(e)
	l.line.Append(h, e, lobbyBatch, 1, opened)
}

func (l *lobby) summary() batching.Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.line.Summary()
}

func (l *lobby) wishPending() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wish != nil
}

// takeBack puts a retired bucket's records first, since they are older than
// any here for the same keys. It returns false if the client has closed.
func (l *lobby) takeBack(line batching.Line, from *batching.Account) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	for b := range line.All() {
		b.NextLookup = l.launched + 1
		for i := range b.Entries {
			l.account.Deposit(from.Withdraw(int64(b.Entries[i].Charge)))
			callOf(&b.Entries[i]).visit(l.table)
		}
	}
	line.Join(l.line.Take())
	l.line, l.unsifted = line, true
	return true
}

// publish moves the waiting records that the new routes can place, and only then lets senders see those.
func (l *lobby) publish(next *routes, now mono.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next.fenced = l.fence != fenceDown
	waiting := l.line.Take()
	l.misses, l.wish, l.unsifted = nil, nil, false
	for b := waiting.Pop(); b != nil; b = waiting.Pop() {
		for i := range b.Entries {
			l.sift(next, b, &b.Entries[i], now)
		}
		b.Recycle()
	}
	l.table.routes.Store(next)
	l.account.Dismiss()
}

// sift routes one entry of a batch again.
func (l *lobby) sift(next *routes, from *batching.Batch, e *batching.Entry, now mono.Time) {
	h := batching.Header{NextLookup: from.NextLookup, History: from.History}
	dest, err := next.find(l.table.engine, e, &h, now)
	if b := dest.bucket(isGet(e)); b != nil {
		credit := l.account.Withdraw(int64(e.Charge))
		h.NextLookup = 0
		if got := b.inbox.put(&h, *e, &credit, from.Opened); got != shut {
			if got == news {
				b.send(look)
			}
			callOf(e).visit(b)
			return
		}
		l.account.Deposit(credit) // the client is closing, and this lobby is next
	}
	switch {
	case err != nil:
		b := alone(&h, e, from.Opened)
		l.fail(b, b.Failed(err, next.mayPass(err)), now)
	case next.absent(&h, e) && next.space(h.Space).empty:
		l.courier.deliver(alone(&h, e, from.Opened), foundNothing, nil)
	default:
		l.keep(&h, e, from.Opened)
	}
}

var foundNothing = batching.Fate{Outcome: messages.Applied, Offset: -1}

func alone(h *batching.Header, e *batching.Entry, opened mono.Time) *batching.Batch {
	b := batching.NewBatch(h, opened)
	b.Add(e)
	return b
}

// withdraw ends the entries that w chooses. The lock is held.
func (l *lobby) withdraw(w batching.Withdrawal, now mono.Time) {
	l.line.Withdraw(w, func(b *batching.Batch, fate batching.Fate) { l.fail(b, fate, now) })
	if l.line.Summary().Records == 0 {
		l.misses = nil
	}
}

func (l *lobby) fail(b *batching.Batch, fate batching.Fate, now mono.Time) {
	err := failure(l.table.name, b, fate)
	if expired(fate) {
		l.table.failUnlocated(b, err, &l.courier, now)
	} else {
		l.courier.deliver(b, fate, err)
	}
}

// close fails the waiting records, and takes no more.
func (l *lobby) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.withdraw(batching.Everything(messages.ErrClosed), l.table.engine.clock.Now())
}
