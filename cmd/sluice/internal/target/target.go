// Package target turns the URL given to a command into a cluster to work on.
package target

import (
	"context"
	"io"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/settings"
)

// A Target is a cluster. Only Name and Driver are always set: the rest is what it can do besides taking records.
type Target struct {
	Name   string
	Driver drivers.Driver
	// Option has the client's options from the URL, and goes before any other.
	Option sluice.Option
	// DeliveryTimeout is the URL's, or 0 if it has none.
	DeliveryTimeout time.Duration

	// EnsureTable creates a table, unless there is one of that name.
	EnsureTable func(ctx context.Context, table string, buckets int) error
	// Mark notes where a table ends, so that what is written from now on can be read back.
	Mark func(ctx context.Context, table string) (*Mark, error)
	// Columns returns a table's columns, on a system whose tables have typed ones.
	Columns func(ctx context.Context, table string) (*flussrow.Type, error)
	// Counters returns the server's own totals.
	Counters func() Counters
	// Capacity is how many bytes of keys and values the cluster can be given, or 0 for any number.
	Capacity int64

	// url is nil for a cluster in this process.
	url  *clusterurl.URL
	stop func()
}

// A Mark is a point in the life of a table.
type Mark struct {
	Buckets int
	// ReadSince visits at least the records stored since the mark, each bucket's in their stored order.
	ReadSince func(ctx context.Context, visit Visitor) error
}

// A Visitor is shown one stored record, whose bytes it must not keep.
type Visitor func(bucket int, key, value []byte)

// Counters are totals of what a cluster was sent.
type Counters struct {
	Requests, PayloadBytes, Lookups int64
}

// AwaitColumns asks for a table's columns under a time limit, and tells out if that is slow.
// It returns nil on a system without typed columns.
func (t *Target) AwaitColumns(ctx context.Context, out io.Writer, table string) (*flussrow.Type, error) {
	if t.Columns == nil {
		return nil, nil
	}
	return wait.For(ctx, out, "the table's columns", wait.LookupLimit, func(ctx context.Context) (*flussrow.Type, error) {
		return t.Columns(ctx, table)
	})
}

// Close ends the target's own connections, or a cluster that runs in this process.
func (t *Target) Close() {
	if t.stop != nil {
		t.stop()
	}
}

// New returns the target that a URL names. It contacts nobody.
func New(u *clusterurl.URL) (*Target, error) {
	d, err := u.Driver()
	if err != nil {
		return nil, err
	}
	t := &Target{Name: u.String(), Driver: d, url: u, Option: func(s *settings.Settings) {
		u.Configure(s)
		s.LazyConnect = false // A command says at once that it cannot connect.
	}}
	t.DeliveryTimeout, _ = time.ParseDuration(u.Value("delivery-timeout")) // Driver has checked it.
	// An embedded cluster's tables, counters and stored records are not on the wire.
	switch u.Scheme {
	case "kafka":
		t.addKafkaAdmin(u)
	case "hbase", "hbase+zk":
		t.addHBaseAdmin(u)
	case "fluss":
		t.addFlussAdmin(u)
	}
	return t, nil
}
