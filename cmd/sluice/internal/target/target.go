// Package target turns the URL given to a command into a cluster to work on.
package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/wait"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/network/netio"
)

// schemes holds, for each kind of URL, the function that takes what follows "://".
var schemes = map[string]func(address string, access Access) (*Target, error){
	"embedded": remoteEmbedded,
	"fluss":    remoteFluss,
	"hbase":    hbaseBySeeds,
	"hbase+zk": hbaseByZooKeeper,
	"kafka":    remoteKafka,
}

// A Target is a cluster. Only Name and Driver are always set: the rest is what it can do besides taking records.
type Target struct {
	Name   string
	Driver drivers.Driver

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

// Parse returns the target that a URL names. It contacts nobody.
func Parse(url string, access Access) (*Target, error) {
	if strings.ContainsAny(url, "@?") {
		return nil, errors.New("the URL takes no credentials and no parameters") // unquoted, as it may hold a secret
	}
	url = strings.TrimSpace(url)
	scheme, address, _ := strings.Cut(url, "://")
	parse, known := schemes[scheme]
	if !known {
		return nil, fmt.Errorf("%q does not start with %s://", url, strings.Join(slices.Sorted(maps.Keys(schemes)), ":// or "))
	}
	target, err := parse(address, access)
	if err != nil {
		return nil, err
	}
	target.Name = url
	return target, nil
}

// parseSeeds allows spaces around each seed, as people write lists.
func parseSeeds(list string) ([]string, error) {
	seeds := netio.TrimAddrs(strings.Split(strings.TrimSuffix(list, "/"), ","))
	for _, seed := range seeds {
		if !netio.ValidAddr(seed) || strings.Contains(seed, "/") {
			return nil, fmt.Errorf("%q is not host:port with a port from 1 to 65535", seed)
		}
	}
	return seeds, nil
}
