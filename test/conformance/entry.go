package conformance

import (
	"context"
	"slices"

	"github.com/sluice/sluice"
)

// An entry is one way into the client. submit hands the records over from one
// goroutine, and returns their results in the order in which they came.
type entry struct {
	name   string
	submit func(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result
	// ordered says that the results come in the order of the records.
	ordered bool
}

var (
	independentEntries = []entry{
		{name: "Stream", submit: viaStream()},
		{name: "StreamBatches", submit: viaStreamBatches()},
		{name: "Do", submit: viaDo(), ordered: true},
		{name: "DoOne", submit: viaDoOne, ordered: true},
		{name: "Send", submit: viaSend()},
	}
	orderedEntries = []entry{
		{name: "Stream InOrder", submit: viaStream(sluice.InOrder()), ordered: true},
		{name: "StreamBatches InOrder", submit: viaStreamBatches(sluice.InOrder()), ordered: true},
	}
	sheddingEntries = []entry{
		{name: "TrySend", submit: viaTrySend},
		{name: "Send Shed", submit: viaSend(sluice.Shed())},
		{name: "Stream Shed", submit: viaStream(sluice.Shed())},
		{name: "StreamBatches Shed", submit: viaStreamBatches(sluice.Shed())},
		{name: "Do Shed", submit: viaDo(sluice.Shed()), ordered: true},
	}
	allEntries = slices.Concat(independentEntries, orderedEntries, sheddingEntries)
)

type submitter = func(*trial, *sluice.Client, []*sluice.Record) []sluice.Result

func viaStream(opts ...sluice.CallOption) submitter {
	return func(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result {
		return drain(t, c.Stream(t.ctx, feed(t.ctx, records), opts...))
	}
}

func viaStreamBatches(opts ...sluice.CallOption) submitter {
	return func(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result {
		batches := slices.Collect(slices.Chunk(slices.Clone(records), 37))
		batches = slices.Insert(batches, 1, nil) // an empty one must do no harm
		return slices.Concat(drain(t, c.StreamBatches(t.ctx, feed(t.ctx, batches), opts...))...)
	}
}

func viaDo(opts ...sluice.CallOption) submitter {
	return func(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result {
		return c.Do(t.ctx, records, opts...)
	}
}

func viaDoOne(t *trial, c *sluice.Client, records []*sluice.Record) (results []sluice.Result) {
	for _, r := range records {
		results = append(results, c.DoOne(t.ctx, r))
	}
	return results
}

func viaSend(opts ...sluice.CallOption) submitter {
	return func(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result {
		return sendAll(records, func(r *sluice.Record, done func(sluice.Result)) error { return c.Send(t.ctx, r, done, opts...) }).wait(t)
	}
}

func viaTrySend(t *trial, c *sluice.Client, records []*sluice.Record) []sluice.Result {
	return sendAll(records, func(r *sluice.Record, done func(sluice.Result)) error { return c.TrySend(r, done) }).wait(t)
}

// pending is the results of calls of Send, with a refusal standing in for a result.
type pending struct {
	results chan sluice.Result
	count   int
}

func sendAll(records []*sluice.Record, send func(*sluice.Record, func(sluice.Result)) error) pending {
	p := pending{make(chan sluice.Result, 2*len(records)), len(records)} // with room for results that should not come
	for _, r := range records {
		if err := send(r, func(result sluice.Result) { p.results <- result }); err != nil {
			p.results <- sluice.Result{Record: r, Outcome: sluice.NotApplied, Err: err, Offset: -1}
		}
	}
	return p
}

func (p pending) wait(t *trial) []sluice.Result {
	results := make([]sluice.Result, p.count)
	for i := range results {
		results[i], _ = receive(t, p.results)
	}
	t.afterClose = append(t.afterClose, func() { t.Empty(p.results, "a record got a second result") })
	return results
}

// feed returns an unbuffered channel that yields the items and is then closed.
func feed[Item any](ctx context.Context, items []Item) <-chan Item {
	in := make(chan Item)
	go func() {
		defer close(in)
		for _, item := range items {
			select {
			case in <- item:
			case <-ctx.Done():
				return
			}
		}
	}()
	return in
}

func receive[Item any](t *trial, from <-chan Item) (item Item, open bool) {
	select {
	case item, open = <-from:
	case <-t.ctx.Done():
		t.FailNow("gave up waiting", "for %v", patience)
	}
	return item, open
}

func drain[Item any](t *trial, from <-chan Item) (items []Item) {
	for {
		item, open := receive(t, from)
		if !open {
			return items
		}
		items = append(items, item)
	}
}
