package embedded

import (
	"context"
	"errors"
	"fmt"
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

func (t *transactor) CheckOffset(r *messages.Record) error {
	_, err := offsetOf(r)
	return err
}

func (t *transactor) Init(ctx context.Context, current driver.Identity) (driver.Identity, error) {
	reply, err := t.ask(ctx, wire.Init, wire.Control{Identity: current})
	return reply.Identity, err
}

func (t *transactor) Begin(ctx context.Context, id driver.Identity, buckets []driver.Handle, offsets []*messages.Record) (driver.Faults, error) {
	request := wire.Control{Identity: id, Timeout: t.timeout, Buckets: make([]int64, len(buckets))}
	for i, handle := range buckets {
		request.Buckets[i] = int64(handle.(bucketID))
	}
	for _, r := range offsets {
		offset, _ := offsetOf(r) // CheckOffset has passed it
		request.Offsets = append(request.Offsets, offset)
	}
	reply, err := t.ask(ctx, wire.Begin, request)
	if err != nil {
		return driver.Faults{}, err
	}
	return driver.Faults{Buckets: errorsOf(reply.Buckets), Offsets: errorsOf(reply.Offsets)}, nil
}

func errorsOf(statuses []wire.Status) []error {
	errs := make([]error, len(statuses))
	for i, status := range statuses {
		errs[i] = status.Err()
	}
	return errs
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
