// Package spool keeps records on the local disk until a cluster has them.
//
//	s, err := spool.Open(ctx, kafka.New(config), spool.Config{Dir: "/var/lib/app/spool"})
//	err = s.Add(ctx, record) // The record is on disk, whatever state the cluster is in.
//
// An accepted record is delivered at least once, through any outage, kill or loss of power. The records
// of one table and key are first stored in the order of their acceptance, and end with the last of them.
// Each bucket has a queue of its own, so a sick one delays no other. A record that is refused for a
// fault of its own is kept with its cause; see [Spool.Refusals].
package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/spool/internal/store"
)

var (
	// ErrDamaged means that the directory does not hold what was written to it. The spool then takes
	// no more records, delivers those that it can still read, and deletes none that it cannot.
	ErrDamaged = store.ErrDamaged
	// ErrLocked means that another process, or another spool of this one, has the directory open.
	ErrLocked = store.ErrLocked
)

// Config says where a spool is, and how large it may grow.
type Config struct {
	_ struct{}
	// Dir is the spool's directory, which is created if need be.
	Dir string
	// MaxBytes bounds the records that wait and those that were refused. The default is 1 GiB, and the least is 64 KiB.
	// The files also hold delivered records until they are compacted, so give the disk room for twice as much.
	MaxBytes int64

	// files is for tests.
	files vfs.FS
}

const defaultMaxBytes, leastMaxBytes = 1 << 30, 64 << 10

// A Spool is a directory of records, and the client that delivers them. It is safe for concurrent use.
type Spool struct {
	// tracer is the client's, and is nil unless tracing is on.
	tracer tracing.Tracer

	// client and finder are nil after OpenDir.
	client         *sluice.Client
	finder         place.Finder
	requestTimeout time.Duration
	logger         *slog.Logger
	store          *store.Store
	maxBytes       int64
	room           room

	// ctx ends when Close begins.
	ctx    context.Context
	cancel context.CancelFunc
	// callers counts those who may yet send the writer a request, senders those of the queues, and reclaimer the one that frees space.
	callers, senders, reclaimer sync.WaitGroup
	// sorting counts the senders of unsorted queues, and sending the others.
	sending, sorting    atomic.Int64
	requests            chan *request
	flushRequests       chan *flush
	stopWriter, stopped chan struct{}
	closeOnce           sync.Once
	closeErr            error
	// forgetting keeps two calls from taking the same refusal.
	forgetting sync.Mutex

	acceptedCount, deliveredCount atomic.Int64

	// mu is taken after a queue's.
	mu      sync.Mutex
	queues  map[*queue]struct{}
	refused amount
	// failure is the disk's error while it lasts. damageFound is closed when damage is set.
	failure, damage error
	damageFound     chan struct{}
}

// Open opens the directory and starts to deliver what it holds. It does not wait for the cluster.
// The options are those of the spool's client, except that records have no timeout and no limit on retries.
func Open(ctx context.Context, d drivers.Driver, config Config, opts ...sluice.Option) (*Spool, error) {
	s := &Spool{logger: slog.New(slog.DiscardHandler)}
	client, err := sluice.Open(ctx, d, append(slices.Clone(opts), sluice.WithLazyConnect(), s.configure)...)
	if err != nil {
		return nil, err
	}
	s.client = client
	if err := s.open(config, true); err != nil {
		return nil, errors.Join(err, client.Close(ctx))
	}
	return s, nil
}

// OpenDir opens the directory of an existing spool without a cluster, for its Stats and
// its refusals. It takes no new records, and those that it resends wait for the next Open.
func OpenDir(dir string) (*Spool, error) {
	s := &Spool{logger: slog.New(slog.DiscardHandler)}
	if err := s.open(Config{Dir: dir}, false); err != nil {
		return nil, err
	}
	return s, nil
}

// configure is the last option of the spool's client. A queue waits for each window's results, so a long linger would only slow it.
func (s *Spool) configure(c *settings.Settings) {
	c.DeliveryTimeout, c.MaxRetries, c.Linger = math.MaxInt32*time.Millisecond, math.MaxInt, min(c.Linger, settings.Default().Linger)
	c.Finder, c.StreamsWithdraw = &s.finder, true
	if newTracer := c.NewTracer; newTracer != nil {
		c.NewTracer = func(system string) tracing.Tracer {
			s.tracer = newTracer(system)
			return s.tracer
		}
	}
	s.logger, s.requestTimeout = cmp.Or(c.Logger, s.logger), c.RequestTimeout
}

func (s *Spool) open(config Config, create bool) (err error) {
	s.maxBytes = cmp.Or(config.MaxBytes, defaultMaxBytes)
	switch {
	case config.Dir == "":
		return errors.New("spool: Config.Dir is empty")
	case s.maxBytes < leastMaxBytes:
		return fmt.Errorf("spool: Config.MaxBytes is %d, and must be at least %d", s.maxBytes, leastMaxBytes)
	}
	if s.store, err = store.Open(cmp.Or(config.files, store.Disk), config.Dir, s.maxBytes, create); err != nil {
		return fmt.Errorf("spool: open %s: %w", config.Dir, err)
	}
	s.queues, s.room.Weighted, s.damageFound = map[*queue]struct{}{}, semaphore.NewWeighted(s.maxBytes), make(chan struct{})
	w := &writer{Spool: s, tables: map[string]*table{}}
	if err := w.load(); err != nil {
		return errors.Join(fmt.Errorf("spool: open %s: %w", config.Dir, err), s.store.Close())
	}
	w.liveBytes = s.usedBytes()
	s.room.release(-w.liveBytes)

	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.requests, s.flushRequests = make(chan *request, 1024), make(chan *flush)
	s.stopWriter, s.stopped = make(chan struct{}), make(chan struct{})
	for q := range s.queues {
		w.show(q)
	}
	go w.run()
	s.reclaimer.Go(s.reclaim)
	return nil
}

// load reads the totals and the queues' headers. It reads one chunk of each queue, however long that is.
func (w *writer) load() error {
	var undecodable error
	err := w.store.Scan(makeKey(totalsPrefix), makeKey(queuePrefix+1), func(key, value []byte) bool {
		d := decode(value)
		if key[0] == totalsPrefix {
			w.totals = d.totals()
		} else {
			w.register(lastNumber(key), d.header())
		}
		undecodable = d.check("a queue's header")
		return undecodable == nil
	})
	w.refused = w.totals.refused
	for q := range w.queues {
		_, unreadable := w.read(q, &q.header, 0)
		w.noteDamage(unreadable) // The other queues can still be delivered.
	}
	return errors.Join(err, undecodable)
}

func (s *Spool) reclaim() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.store.Reclaim(s.ctx, s.usedBytes())
		case <-s.ctx.Done():
			return
		}
	}
}

// enter counts a caller, unless the spool is closing.
func (s *Spool) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.callers.Add(1)
	return true
}

// submit has the writer carry out a request, and waits for that.
func (s *Spool) submit(r *request) error {
	r.done = make(chan struct{})
	s.requests <- r
	<-r.done
	return r.err
}

// Flush waits until every record added before it has been applied, or is kept as refused.
// It fails if ctx ends first, if the spool is closed, or with [ErrDamaged].
func (s *Spool) Flush(ctx context.Context) error {
	f := &flush{done: make(chan struct{})}
	defer f.abandoned.Store(true)
	for requests := s.flushRequests; ; requests = nil {
		select {
		case requests <- f:
		case <-f.done:
			return nil
		case <-s.damageFound:
			return s.damaged()
		case <-s.ctx.Done():
			return sluice.ErrClosed
		case <-ctx.Done():
			return s.explain(ctx.Err())
		}
	}
}

// explain adds to an error why a delivery is paused, if one is.
func (s *Spool) explain(err error) error {
	for _, t := range s.Stats().Spool.Tables {
		if t.Paused != "" {
			return fmt.Errorf("%w (delivery is paused: %s)", err, t.Paused)
		}
	}
	return err
}

// Client returns the client that delivers the records, for [sluice.NewTable] and for gets, or nil after OpenDir.
// What is written through it does not pass through the disk. The spool closes it.
func (s *Spool) Client() *sluice.Client { return s.client }

// Ping asks the cluster whether it answers. The spool takes records either way.
func (s *Spool) Ping(ctx context.Context) error {
	if s.client == nil {
		return errNoCluster
	}
	return s.client.Ping(ctx)
}

// Close takes no more records and sends no more. It waits for the answers that are under way, until ctx
// ends or for one request timeout, so that what was applied is not sent again. The rest stays on disk.
// Call Flush first to deliver it. Close may be called more than once.
func (s *Spool) Close(ctx context.Context) error {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.cancel()
		s.mu.Unlock()
		s.callers.Wait()
		cutShort := s.closeClient(ctx)
		s.senders.Wait()
		s.reclaimer.Wait()
		_ = s.submit(&request{}) // It follows the last additions, whose callers do not wait in callers.
		close(s.stopWriter)
		<-s.stopped
		if err := errors.Join(cutShort, s.store.Close()); err != nil {
			s.closeErr = fmt.Errorf("spool: close: %w", err)
		}
	})
	return s.closeErr
}

// closeClient waits until no request is in flight, and returns an error if it could not.
func (s *Spool) closeClient(ctx context.Context) (err error) {
	if s.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.requestTimeout)
	// A batch that was being encoded when its stream ended may not count yet, so it takes two looks.
	for quiet := 0; quiet < 2 && s.sending.Load() > 0 && err == nil; {
		select {
		case <-time.After(10 * time.Millisecond):
			if quiet++; s.client.Stats().InFlight > 0 {
				quiet = 0
			}
		case <-ctx.Done():
			if s.client.Stats().InFlight > 0 {
				err = fmt.Errorf("some records had no answer yet, and will be sent again: %w", ctx.Err())
			}
			quiet = 2
		}
	}
	cancel()
	_ = s.client.Close(ctx) // What it cuts short is still on disk.
	return err
}
