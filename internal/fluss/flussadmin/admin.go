// Package flussadmin does for the commands what the Fluss driver does not:
// it creates a table of keys and values, and reads one back.
package flussadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// stepTimeout bounds each step, its retries included.
	stepTimeout = time.Minute
	retryPause  = 200 * time.Millisecond
)

// An Admin is a handle on one cluster.
type Admin struct {
	control     *flusswire.Control
	credentials flusswire.Credentials
}

// New contacts nobody yet.
func New(seeds []string, credentials flusswire.Credentials) *Admin {
	return &Admin{flusswire.NewControl(seeds, credentials), credentials}
}

// Close must not be called while another method runs.
func (a *Admin) Close() { a.control.Close() }

// A Table is a table as it was described.
type Table struct {
	*flussrow.Table
	path flusswire.Path
	info flusswire.TableInfo
}

// EnsureLog creates a log table of BYTES columns key and value, bucketed by key, unless there is a table of that name.
func (a *Admin) EnsureLog(ctx context.Context, name string, buckets int) error {
	// Asking first spares a user who may write to the table, but not create one.
	if _, err := a.Describe(ctx, name); !errors.Is(err, flusswire.TableNotExist) && !errors.Is(err, flusswire.DatabaseNotExist) {
		return err
	}
	path, _ := flusswire.ParsePath(name) // Describe has checked it
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return a.control.EnsureTable(ctx, path, fmt.Appendf(nil, `{"version": 1, "schema": {"version": 1, "highest_field_id": 1, "columns": [
		{"name": "key", "id": 0, "data_type": {"type": "BYTES"}}, {"name": "value", "id": 1, "data_type": {"type": "BYTES"}}]},
		"partition_key": [], "bucket_key": ["key"], "bucket_count": %d, "properties": {}, "custom_properties": {}}`, buckets))
}

// Describe returns a table as it is now.
func (a *Admin) Describe(ctx context.Context, name string) (_ *Table, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	t := new(Table)
	if t.path, err = flusswire.ParsePath(name); err != nil {
		return nil, err
	}
	if t.info, err = a.control.TableInfo(ctx, t.path); err != nil {
		return nil, err
	}
	t.Table, err = flussrow.ParseTable(t.info.JSON)
	return t, err
}

// leaders keeps a connection to each server that leads a bucket of one table.
type leaders struct {
	*Admin
	table *Table
	addrs []string // by bucket; nil when they must be looked up
	conns map[string]*flusswire.Conn
}

func (l *leaders) close() {
	for _, conn := range l.conns {
		conn.Close()
	}
	l.addrs, l.conns = nil, nil
}

// call asks a bucket's leader until decode takes the answer. A new or moving bucket refuses for a moment.
func (l *leaders) call(ctx context.Context, bucket int, api flusswire.API, request flusswire.Message, decode func([]byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		answer, err := l.try(ctx, bucket, api, request)
		if err == nil {
			err = decode(answer)
		}
		if err == nil {
			return nil
		}
		switch flusswire.CodeOf(err) {
		case 0, flusswire.NotLeaderOrFollower, flusswire.UnknownTableOrBucket, flusswire.LeaderNotAvailable:
			l.close()
			if ended := netio.Sleep(ctx, retryPause); ended == nil {
				continue
			}
		}
		return fmt.Errorf("table %v, bucket %d: %w", l.table.path, bucket, err)
	}
}

func (l *leaders) try(ctx context.Context, bucket int, api flusswire.API, request flusswire.Message) (_ []byte, err error) {
	if l.addrs == nil {
		if err := l.locate(ctx); err != nil {
			return nil, err
		}
	}
	addr := l.addrs[bucket]
	if addr == "" {
		return nil, flusswire.LeaderNotAvailable
	}
	conn := l.conns[addr]
	if conn == nil {
		if conn, err = flusswire.Dial(ctx, addr, flusswire.TabletServer, l.credentials); err != nil {
			return nil, err
		}
		l.conns[addr] = conn
	}
	return conn.Call(ctx, api, request)
}

func (l *leaders) locate(ctx context.Context) error {
	m, err := l.control.Metadata(ctx, &l.table.path)
	if err != nil {
		return err
	}
	if m.Placements[""] == nil {
		return flusswire.UnknownTableOrBucket
	}
	found, err := m.Placements[""].ByBucket(l.table.Buckets)
	for _, leader := range found {
		l.addrs = append(l.addrs, m.Servers[leader.Server])
	}
	l.conns = map[string]*flusswire.Conn{}
	return err
}
