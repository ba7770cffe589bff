// Package rig runs a client against an embedded cluster in fake time.
//
// A test switches faults on, sends records, and counts at the server. Whatever
// it is about, the rig ends it with an audit: each record had exactly one
// result, the tables hold what the results say, in order, and the closed
// client keeps no memory, connection or goroutine.
package rig

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/settings"
)

// Sizes of records and limits.
const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// patience is the fake time after which a test counts as hung.
const patience = 2 * time.Hour

// A Rig is one test's cluster, its client, and the books on both.
type Rig struct {
	*require.Assertions
	Cluster *embedded.Cluster
	// Client is the one that Open returned last.
	Client *sluice.Client
	// Script applies to the clients that are opened after it is set.
	Script Script
	// Ctx has no deadline, and ends with the test.
	Ctx context.Context
	// ExpectPanics excuses the panics that Stats counts, and silences their log.
	ExpectPanics bool

	t       *testing.T
	clients []*sluice.Client
	tables  []*Table
	streams []*Stream
	calls   []Records
	tasks   sync.WaitGroup

	mu       sync.Mutex
	fates    []*Fate
	senders  int
	turns    int
	events   []embedded.Event
	cleared  int
	observer func(embedded.Event)
}

// Run runs a test in a bubble of fake time, with a cluster of so many nodes.
func Run(t *testing.T, nodes int, test func(r *Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		defer time.AfterFunc(patience, cancel).Stop()
		r := &Rig{Assertions: require.New(t), Ctx: ctx, t: t}
		var err error
		r.Cluster, err = embedded.Start(embedded.ClusterConfig{Nodes: nodes, InMemory: true, Observe: r.observe})
		r.NoError(err)
		defer r.logTimelineOnFailure()
		defer r.Cluster.Close()
		defer r.finish(cancel)
		test(r)
	})
}

// Each runs a test once for every named case, in a rig of its own.
func Each[Case any](t *testing.T, nodes int, cases map[string]Case, test func(r *Rig, c Case)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { Run(t, nodes, func(r *Rig) { test(r, c) }) })
	}
}

// Open opens a client, through the Script, and makes it the rig's.
func (r *Rig) Open(opts ...sluice.Option) *sluice.Client {
	r.t.Helper()
	return r.OpenTransactional("", 0, opts...)
}

// OpenTransactional is Open with a transactional id and a transaction timeout.
func (r *Rig) OpenTransactional(id string, timeout time.Duration, opts ...sluice.Option) *sluice.Client {
	r.t.Helper()
	if r.ExpectPanics {
		opts = append(opts, sluice.WithLogger(slog.New(slog.DiscardHandler)))
	}
	client, err := sluice.Open(r.Ctx, r.Script.Around(r.Cluster.TransactionalDriver(id, timeout)), opts...)
	r.NoError(err)
	r.Client, r.clients = client, append(r.clients, client)
	return client
}

// BeforeEachMessage is an option that calls f before any actor handles a message. f may panic.
func BeforeEachMessage(f func(actor string)) sluice.Option {
	return func(s *settings.Settings) { s.BeforeMessage = f }
}

// Timeout returns a context that ends after d.
func (r *Rig) Timeout(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Ctx, d)
	r.t.Cleanup(cancel)
	return ctx
}

// Go runs f beside the test. It must return once Ctx has ended and the client is closed.
func (r *Rig) Go(f func()) { r.tasks.Go(f) }

// Sleep lets d pass, and then everything happen that can without more time.
func (r *Rig) Sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Time returns how long f took.
func (r *Rig) Time(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// InRange checks that least <= d <= most.
func (r *Rig) InRange(d, least, most time.Duration) {
	r.t.Helper()
	r.True(least <= d && d <= most, "%v is not from %v to %v", d, least, most)
}

// PeakMemory lets d pass, and returns the most memory that the client was seen to use.
func (r *Rig) PeakMemory(d time.Duration) (peak int) {
	const samples = 100
	for range samples {
		r.Sleep(d / samples)
		peak = max(peak, int(r.Client.Stats().MemoryUsed))
	}
	return peak
}

func (r *Rig) finish(cancel context.CancelFunc) {
	hung := r.Ctx.Err() != nil
	cancel()
	for _, client := range r.clients {
		_ = client.Close(r.Ctx) // cutting records short is no fault: the audit judges their results
	}
	for _, s := range r.streams {
		s.Read()
	}
	r.tasks.Wait()

	// A thawed or unmuted node carries out what it was sent, which must not belie any result.
	r.NoError(r.Cluster.Heal())
	r.Sleep(48 * time.Hour)
	if r.t.Failed() {
		return
	}
	r.False(hung, "the test hung")
	r.audit()
}
