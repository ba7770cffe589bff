package actors

import (
	"context"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/messages"
)

// A Source is a stream's input.
type Source struct {
	// Next waits for the next records and submits them, or returns false if there are no more.
	Next func(submit func([]*messages.Record)) bool
	// Buffered submits the records that can be had without waiting.
	Buffered func(submit func([]*messages.Record))
}

// Stream gives each record from the source a result. ctx governs waiting for room.
// One goroutine feeds the engine, and another empties the stream's outbox.
func (e *Engine) Stream(ctx context.Context, next Source, opts settings.Call) <-chan messages.Result {
	c, out := e.newStream(opts), make(chan messages.Result, resultBuffer)
	go c.feed(ctx, next)
	go deliverSingly(c.outbox, out)
	return out
}

// StreamBatches is Stream with slices of results.
func (e *Engine) StreamBatches(ctx context.Context, next Source, opts settings.Call) <-chan []messages.Result {
	c, out := e.newStream(opts), make(chan []messages.Result)
	c.outbox.sliced = true
	go c.feed(ctx, next)
	go deliverSlices(c.outbox, out)
	return out
}

func (e *Engine) newStream(opts settings.Call) *call {
	c := &call{engine: e, flags: batching.Called, shed: opts.Shed}
	c.outbox = &outbox{engine: e, ordered: opts.InOrder, room: newBell(), arrived: newBell(), advanced: newBell()}
	c.cut.Store(uncut)
	if opts.InOrder {
		c.flags, c.wasCut, c.keys = c.flags|batching.Ordered, make(chan struct{}), newKeyTrail()
	}
	return c
}

// feed submits the source's records, while the stream is within its share of memory.
func (c *call) feed(ctx context.Context, next Source) {
	defer func() { c.outbox.end(c.tickets) }()
	submit := func(records []*messages.Record) {
		c.budget = c.engine.budget(c.engine.clock.Now())
		c.submit(ctx, records)
	}
	for c.awaitReader(ctx) && next.Next(submit) {
	}
	if err := ctx.Err(); err != nil {
		next.Buffered(func(records []*messages.Record) {
			a := admission{engine: c.engine, call: c}
			for _, r := range records {
				a.begin(r, c.tickets)
				c.tickets, c.waited = c.tickets+1, false
				c.refuse(&a.entry, a.abandoned(err))
			}
		})
	}
}

// awaitReader waits until the stream may take more input. It returns false once ctx has ended.
func (c *call) awaitReader(ctx context.Context) bool {
	for c.outbox.overShare(c.shed) && ctx.Err() == nil {
		c.engine.makeRoom()
		c.engine.stalledStreams.Add(1)
		select {
		case <-c.outbox.room:
		case <-ctx.Done():
		}
		c.engine.stalledStreams.Add(-1)
	}
	return ctx.Err() == nil
}

func deliverSlices(o *outbox, out chan<- []messages.Result) {
	defer close(out)
	for last := false; !last; {
		<-o.arrived
		var results []messages.Result
		if results, last = o.takeSlice(); len(results) > 0 {
			out <- results
			o.collected(len(results))
		}
	}
}

// resultBuffer spares a stream a switch of goroutines for every result.
const resultBuffer = 256

// deliverSingly keeps results charged to the memory limit while they sit in
// the channel's buffer. Nothing signals that they have been read, so when there
// is nothing else to do it looks, at growing intervals, until they have.
func deliverSingly(o *outbox, out chan<- messages.Result) {
	const firstLook, lastLook = 200 * time.Microsecond, time.Second
	var (
		results []messages.Result
		charged int
		look    = time.NewTimer(lastLook)
	)
	collect := func() (progress bool) {
		read := charged - len(out)
		o.collected(read)
		charged -= read
		return read > 0
	}
	for last, patience := false, firstLook; !last; {
		if collect() {
			patience = firstLook
		}
		if charged > 0 {
			look.Reset(patience)
		} else {
			look.Stop()
		}
		select {
		case <-look.C:
			patience = min(2*patience, lastLook)
			continue
		case <-o.arrived:
		}
		results, last = o.swap(results)
		for i := range results {
			select {
			case out <- results[i]:
			default:
				collect() // so that a slow reader is not taken for an absent one
				out <- results[i]
			}
			if charged++; charged >= 2*resultBuffer {
				collect()
			}
		}
		clear(results)
		patience = firstLook
	}
	look.Stop()
	o.collected(charged)
	close(out)
}
