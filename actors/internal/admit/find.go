package admit

import (
	"context"
	"slices"
	"unsafe"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// This file says where records would go, without sending them. It implements place.Finder.

// Check implements place.Finder.
func (ad *Admitter) Check(r *messages.Record) error {
	_, err := ad.memoryCost(r, nil)
	return err
}

// Find implements place.Finder.
func (ad *Admitter) Find(r *messages.Record) (spot place.Spot) {
	t := ad.table(r.Table)
	spot.Table = t.name
	if rs := t.routes.Load(); rs.Snapshot != nil && !rs.schema.waiting {
		_ = rs.narrow(ad, r, &spot) // Await tells the error, once it is certain.
	}
	return spot
}

// narrow makes the spot as small as the routes allow. After an error it leaves the spot alone.
func (rs *routes) narrow(ad *Admitter, r *messages.Record, spot *place.Spot) (err error) {
	defer ad.Guard.Recover(&err)
	route, path, err := rs.Snapshot.Route(r)
	if err != nil {
		return err
	}
	var buckets []msg.Destination
	s := rs.space(path.Space)
	if s != nil && !s.Absent {
		buckets = s.Buckets
	}
	number, numbered := r.Bucket.Number()
	switch {
	case numbered && (rs.Traits.Ranged || len(buckets) > 0 && (number < 0 || number >= len(buckets))):
		return errNoSuchBucket
	case numbered:
		route.Hash = uint32(number)
	case route.Keyless && len(buckets) > 0:
		number, _ = s.chooseKeyless(route.Size).info.Name.Number()
		route.Hash, spot.Keyless = uint32(number), true
	}
	spot.Space, spot.Hash, spot.Dated = path.Space, route.Hash, rs.Traits.Dated
	if rs.Traits.Ranged {
		span, located := spanOf(buckets, r.Key)
		spot.Start, spot.End, spot.Located = view(span.Start), view(span.End), located
	} else {
		spot.Buckets, spot.Located = uint32(max(len(buckets), 1)), len(buckets) > 0
		spot.Index = spot.Hash % spot.Buckets
	}
	return nil
}

// spanOf returns the span of the key's bucket, or else the gap between the known buckets on either side.
func spanOf(buckets []msg.Destination, key []byte) (span driver.Span, located bool) {
	next, _ := slices.BinarySearchFunc(buckets, key, func(d msg.Destination, key []byte) int {
		if d.Span().EndsAfter(key) {
			return 1
		}
		return -1
	})
	if next < len(buckets) {
		span = buckets[next].Span()
		if string(span.Start) <= string(key) {
			return span, true
		}
		span = driver.Span{End: span.Start}
	}
	if next > 0 {
		span.Start = buckets[next-1].Span().End
	}
	return span, false
}

// view does not copy, which is safe because a bucket's span never changes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Await implements place.Finder.
func (ad *Admitter) Await(ctx context.Context, records []*messages.Record) []messages.Result {
	call := ad.Delivery.NewCall(len(records), ad.Clock.Now())
	var last *table
	for i, r := range records {
		e := batching.Entry{Record: r, Caller: call, Ticket: int64(i), Deadline: mono.Never, Flags: batching.Ticketed | batching.Cancellable | batching.Internal}
		t, waiting, err := ad.awaitRoute(&e)
		if waiting {
			last = t
			continue
		}
		result := messages.Result{Outcome: messages.Applied, Offset: -1}
		if err != nil {
			result.Outcome, result.Err = messages.NotApplied, err
		}
		call.Receive(deliver.Run{Entries: []batching.Entry{e}, First: result})
	}
	defer context.AfterFunc(ctx, func() { call.Withdraw(0) })()
	<-call.Done
	if last != nil { // The router gives these results before it shows the new routes, and holds its lock until it has.
		last.routing.Lock()
		defer last.routing.Unlock()
	}
	return call.Results
}

// awaitRoute leaves an internal entry among its table's unrouted records, unless its bucket or its error is known.
func (ad *Admitter) awaitRoute(e *batching.Entry) (t *table, waiting bool, _ *messages.Error) {
	for !ad.Epochs.Closed() {
		t = ad.table(e.Record.Table)
		now, routes := ad.Clock.Now(), t.routes.Load()
		var h batching.Header
		dest, err := routes.find(ad.Guard, e, &h, now)
		if err != nil && !routes.mayBeOutdated(err, now) {
			return t, false, &messages.Error{Table: t.name, Outcome: messages.NotApplied, Cause: err, Temporary: routes.mayPass(err)}
		}
		if dest != nil {
			return t, false, nil
		}
		if got := t.addUnrouted(routes, &h, e, new(memory.Credit), err, now); got != closed {
			deliver.Track(e, t)
			return t, true, nil
		}
	}
	return nil, false, &messages.Error{Table: e.Record.Table, Outcome: messages.NotApplied, Cause: messages.ErrClosed}
}
