// Package sluice is an asynchronous batch client for Apache Kafka, Apache
// HBase and Apache Fluss. It writes, and reads by key.
//
// When a cluster is in trouble the client sends it less, keeps the healthy
// buckets flowing, and tells the truth about every record.
//
// # Sending
//
// [Open] a client with the driver of your system, and feed it in whichever
// way suits your program:
//
//   - [Client.Stream] and [Client.StreamBatches] take a channel of records and return one of results.
//   - [Client.Do] and [Client.DoOne] wait for the results, under one time budget.
//   - [Client.Send] and [Client.TrySend] return once the record is accepted, and call back.
//
// The client groups records by bucket (a Kafka partition, an HBase region or
// a Fluss bucket) and buckets by server. It retries by itself, in order, and
// on Kafka and Fluss without duplicates.
//
// # Results
//
// Every accepted record gets exactly one [Result], whatever happens. Until
// then, leave the record and its bytes alone. The result's outcome is
//
//   - [Applied] if the server acknowledged the record,
//   - [NotApplied] if it is not stored and never will be, or
//   - [Unknown] if an attempt may have stored it and no later one succeeded.
//
// [Retriable] says whether sending the record again is safe and worthwhile,
// and [RetryAfter] says when.
//
// # Backpressure
//
// One memory limit covers all that the client holds, unread results included.
// Without room, senders wait; [Shed] and [Client.TrySend] refuse the record
// instead. A part of the limit is kept for healthy buckets, so those find
// room however many others are held back.
package sluice

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/actors"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/settings"
)

// A Client sends records to one cluster. It is safe for concurrent use, and
// batches best when a program shares one.
type Client struct {
	engine *actors.Engine
}

// Open connects to the driver's cluster. It fails at once if an option or the
// driver's configuration is invalid, or if the cluster refuses the credentials.
// A cluster that cannot be reached is tried until ctx ends, or for the request
// timeout (at least 10 s) if ctx has no deadline. ctx bounds opening only.
// See also [WithLazyConnect].
func Open(ctx context.Context, d drivers.Driver, opts ...Option) (*Client, error) {
	s := settings.Default()
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("sluice: invalid option: %w", err)
	}
	if d == nil {
		return nil, errors.New("sluice: the driver is nil")
	}
	engine, err := actors.Open(ctx, d, s)
	if err != nil {
		return nil, fmt.Errorf("sluice: open: %w", err)
	}
	return &Client{engine}, nil
}

// Send accepts a record and later calls done, which may be nil, with its result.
// It waits for room until ctx ends or the record's deadline passes; ctx does
// not withdraw the record once it is accepted. After an error, which is an
// *[Error], done is never called.
//
// Callbacks may run concurrently, but those of one bucket's applied records
// run in order. They may call TrySend and Stats, not the methods that wait.
// A panic in one is logged and harms no other.
func (c *Client) Send(ctx context.Context, r *Record, done func(Result), opts ...CallOption) error {
	return c.engine.Send(ctx, r, done, combine(opts))
}

// TrySend is like Send, but fails with [ErrFull] instead of waiting for room.
func (c *Client) TrySend(r *Record, done func(Result), opts ...CallOption) error {
	call := combine(opts)
	call.Shed = true
	return c.engine.Send(context.Background(), r, done, call)
}

// Do sends the records without lingering, and returns their results in the
// same order. Together they may be larger than the memory limit.
//
// ctx is the records' time budget, for lookups and requests alike. When it
// ends, Do withdraws what is unsent and returns.
func (c *Client) Do(ctx context.Context, rs []*Record, opts ...CallOption) []Result {
	return c.engine.Do(ctx, rs, combine(opts))
}

// DoOne is Do for one record.
func (c *Client) DoOne(ctx context.Context, r *Record, opts ...CallOption) Result {
	return c.Do(ctx, []*Record{r}, opts...)[0]
}

// Flush waits until every record accepted before it has its result, applied
// or not, and its callback has returned. It skips the linger but respects
// holds. A stream's record counts once the stream has admitted it.
// It fails only if ctx ends first, or with [ErrClosed] after Close.
func (c *Client) Flush(ctx context.Context) error { return c.engine.Flush(ctx) }

// Close stops admission and sends what is queued, respecting holds, until ctx
// ends. What is left then fails with [ErrClosed] and its true outcome.
//
// Close returns after the last callback, except that once ctx has ended it
// gives up on one that has run for 250 ms, and likewise on a blocked logger or partitioner.
// It does not wait for an unread stream,
// whose gets fail if their answers have had nowhere to go for as long.
// It returns nil only if nothing was cut short, and may be called more than once.
func (c *Client) Close(ctx context.Context) error { return c.engine.Close(ctx) }

// Ping returns nil if a node of the cluster answers now, and otherwise the cause. It is for readiness probes.
// It tries each node once, until ctx ends or for the request timeout (at least 10 s). A cluster that
// has asked for a pause is not disturbed, and counts as answering. After Close the error is [ErrClosed].
// Once a write has found that the client is fenced, the error is [ErrFenced].
func (c *Client) Ping(ctx context.Context) error { return c.engine.Ping(ctx) }

// Stats returns the client's totals, and what it is holding back and why.
// It takes time in proportion to the number of buckets in use.
func (c *Client) Stats() Stats { return c.engine.Stats() }
