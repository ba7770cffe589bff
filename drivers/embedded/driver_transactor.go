package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A transactor talks to node 0, which coordinates all transactions.
type transactor struct {
	remote  *remote
	timeout time.Duration
	// node is zero until the coordinator's address has been learned, and again after a failure.
	node driver.Node
}

func (t *transactor) Timeout() time.Duration { return t.timeout }

func (t *transactor) CheckOffset(*messages.Record) error {
	return errors.New("the embedded cluster has no consumer groups, so it commits no offsets")
}

func (t *transactor) Init(ctx context.Context, current driver.Identity) (driver.Identity, error) {
	reply, err := t.ask(ctx, wire.Init, wire.Control{Identity: current})
	return reply.Identity, err
}

func (t *transactor) Begin(ctx context.Context, id driver.Identity, buckets []driver.Handle, _ []*messages.Record) (driver.Faults, error) {
	request := wire.Control{Identity: id, Timeout: t.timeout, Buckets: make([]int64, len(buckets))}
	for i, handle := range buckets {
		request.Buckets[i] = int64(handle.(bucketID))
	}
	reply, err := t.ask(ctx, wire.Begin, request)
	if err != nil || len(reply.Missing) == 0 {
		return driver.Faults{}, err
	}
	faults := driver.Faults{Buckets: make([]error, len(buckets))}
	for i, bucket := range request.Buckets {
		if slices.Contains(reply.Missing, bucket) {
			faults.Buckets[i] = wire.NotHere.Err()
		}
	}
	return faults, nil
}

func (t *transactor) End(ctx context.Context, id driver.Identity, commit bool) (driver.Identity, error) {
	kind := wire.Abort
	if commit {
		kind = wire.Commit
	}
	reply, err := t.ask(ctx, kind, wire.Control{Identity: id})
	return reply.Identity, err
}

func (t *transactor) ask(ctx context.Context, kind wire.Kind, request wire.Control) (reply wire.ControlReply, err error) {
	if t.node == (driver.Node{}) {
		find := question{write: hello.write, read: func(_ *wire.Reader, nodes []driver.Node) { t.node = nodes[0] }}
		if err := t.remote.ask(ctx, find); err != nil {
			t.node = driver.Node{}
			return reply, err
		}
	}
	request.TransactionalID = t.remote.config.TransactionalID
	err = t.remote.nodes.AskNode(ctx, t.node, func(ctx context.Context, l *link) error {
		return t.remote.exchange(ctx, l, question{
			write: func(w *wire.Writer) {
				w.Kind(kind)
				w.Control(request)
			},
			read: func(r *wire.Reader, _ []driver.Node) {
				if throttle := r.ResponseHead().Throttle; !throttle.Served {
					l.throttle = throttle.Wait
				}
				reply = r.ControlReply()
				r.Require(reply.Identity.Valid || reply.Status.Err() != nil, "an identity is missing")
			},
		})
	})
	if _, muted := errors.AsType[*driver.MutedError](err); err != nil && !muted {
		t.node = driver.Node{}
	}
	switch {
	case err != nil:
		return reply, err
	case reply.Status == wire.Fenced:
		return reply, fmt.Errorf("transactional id %q: %w", request.TransactionalID, messages.ErrFenced)
	default:
		return reply, reply.Status.Err()
	}
}
