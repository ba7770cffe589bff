package conformance

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

func storedOnceInOrder(t *trial, e entry) {
	c, records := t.open(), t.records(10*rows)
	results := e.submit(t, c, records)
	t.allStored(records, results)

	bucketOf, buckets := map[string]sluice.Bucket{}, map[sluice.Bucket]bool{}
	for i, result := range results {
		if e.ordered {
			t.Same(records[i], result.Record)
		}
		t.Same(records[result.Record.Tag.(int)], result.Record, "the tag is the caller's")
		if earlier, seen := bucketOf[string(result.Record.Key)]; seen {
			t.Equal(earlier, result.Bucket, "a key stays with its bucket")
		}
		bucketOf[string(result.Record.Key)], buckets[result.Bucket] = result.Bucket, true
	}
	t.Len(buckets, Buckets)

	t.NoError(c.Close(t.ctx))
	stats := c.Stats()
	t.EqualValues(len(records), stats.Applied)
	t.Zero(stats.NotApplied + stats.Unknown + stats.MemoryUsed)
}

func badRecordsFailAlone(t *trial, e entry) {
	type flaw struct {
		spoil     func(*sluice.Record)
		causes    []error
		mention   string
		temporary bool
	}
	flaws := []flaw{
		{spoil: func(r *sluice.Record) { r.Value = make([]byte, t.TooLarge) }, causes: []error{sluice.ErrTooLarge}},
		{spoil: func(r *sluice.Record) { r.Table += "_missing" }, causes: []error{sluice.ErrNoSuchTable}},
		{spoil: func(r *sluice.Record) { r.Op = t.UnsupportedOp }, mention: t.UnsupportedOp.String()},
		{spoil: func(r *sluice.Record) { r.Op = 200 }, mention: "200"},
		{spoil: func(r *sluice.Record) { r.Fields = []sluice.Field{t.BadField} }, mention: t.BadField.Name},
		{spoil: func(r *sluice.Record) { r.Bucket = sluice.BucketNumber(Buckets) }, mention: "bucket"},
		{spoil: func(r *sluice.Record) { r.Bucket = sluice.BucketNumber(-1) }, mention: "bucket"},
		{spoil: func(r *sluice.Record) { r.Deadline = time.Now().Add(-time.Second) }, causes: []error{context.DeadlineExceeded}, temporary: true},
	}
	if !t.Keyless {
		flaws = append(flaws, flaw{spoil: func(r *sluice.Record) { r.Key = nil }, mention: "key"})
	}

	// The first round meets a table that is not located yet, and the second one that is.
	c := t.open()
	var all []sluice.Result
	for range 2 {
		const gap = 9
		records := t.records(gap*len(flaws) + gap)
		for i, f := range flaws {
			f.spoil(records[gap*(i+1)])
		}
		results := t.match(records, e.submit(t, c, records))
		for i, result := range results {
			if i == 0 || i%gap != 0 {
				t.applied(result)
				continue
			}
			f := flaws[i/gap-1]
			t.refused(result, f.causes...)
			err, _ := errors.AsType[*sluice.Error](result.Err)
			t.ErrorContains(err.Cause, f.mention)
			t.Equal(f.temporary, sluice.Retriable(result.Err), "%v", result.Err)
		}
		all = append(all, results...)
	}
	t.audit(all)
}

func orderedStreamStops(t *trial, e entry) {
	const bad = 3 * rows
	records := t.records(2 * bad)
	records[bad].Value = make([]byte, t.TooLarge)
	results := e.submit(t, t.open(), records)

	t.Equal(t.match(records, results), results, "results come in input order")
	t.applied(results[:bad]...)
	t.refused(results[bad], sluice.ErrTooLarge)
	for _, later := range results[bad+1:] {
		// Records of other keys may have been on their way already.
		if later.Err != nil || bytes.Equal(later.Record.Key, records[bad].Key) {
			t.refused(later, sluice.ErrAborted)
		}
	}
	t.audit(results)
}

func concurrentSendersKeepOrder(t *trial) {
	const senders = 8
	c := t.open()
	var records [senders][]*sluice.Record
	var sent [senders]pending
	var running sync.WaitGroup
	for i := range senders {
		records[i] = t.records(10 * rows)
		running.Go(func() { sent[i] = t.send(t.ctx, c, records[i]) })
	}
	running.Wait()

	var results [senders][]sluice.Result
	for i := range senders {
		results[i] = t.match(records[i], sent[i].wait(t))
		t.applied(results[i]...)
	}
	t.audit(results[:]...)
}

func bytesAreKept(t *trial) {
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	records := t.records(4)
	records[0].Key, records[0].Value = everyByte, everyByte
	records[1].Key, records[1].Value = []byte("ключ 🔑"), []byte("\ufeff値\r\n")
	records[2].Value = []byte{}
	records[3].Value = bytes.Repeat(everyByte, 1<<10)
	t.allStored(records, t.open().Do(t.ctx, records))
}

func putAfterDelete(t *trial) {
	key := []byte("row")
	var records []*sluice.Record
	for _, r := range t.records(5) {
		r.Key = key
		records = append(records, &sluice.Record{Table: r.Table, Op: sluice.Delete, Key: key}, r)
	}
	records = records[1:] // some systems log no delete of a missing row
	t.applied(t.open().Do(t.ctx, records)...)

	writes := t.table.ReadBack(t.test)
	t.Len(writes, len(records))
	for i, r := range records {
		t.Equal(r.Op == sluice.Delete, writes[i].Deleted)
		t.Equal(string(r.Value), string(writes[i].Value))
	}
}

func keylessRecords(t *trial) {
	records := t.records(5 * rows)
	for _, r := range records {
		r.Key = nil
	}
	t.allStored(records, viaStream()(t, t.open(), records))
}

func namedBuckets(t *trial) {
	records := t.records(3 * Buckets)
	for i, r := range records {
		r.Key, r.Bucket = records[0].Key, sluice.BucketNumber(i%Buckets)
	}
	results := t.open().Do(t.ctx, records)
	t.allStored(records, results)
	for _, result := range results {
		t.Equal(result.Record.Bucket, result.Bucket)
	}
}

func getsSeeAppliedWrites(t *trial) {
	c := t.open()
	var gets []*sluice.Record
	for _, r := range t.records(rows) {
		gets = append(gets, &sluice.Record{Table: r.Table, Op: sluice.Get, Key: r.Key})
	}
	for _, e := range allEntries {
		writes := t.records(rows)
		for three := range slices.Chunk(writes, 3) {
			three[0].Op, three[0].Value = sluice.Delete, nil
		}
		t.applied(c.Do(t.ctx, writes)...)

		for i, got := range t.match(gets, e.submit(t, c, gets)) {
			t.applied(got)
			t.Equal(writes[i].Op == sluice.Put, got.Found, e.name)
			t.Equal(string(writes[i].Value), string(got.Value), e.name)
		}
	}
	missing := c.DoOne(t.ctx, &sluice.Record{Table: t.table.Name, Op: sluice.Get, Key: []byte("never written")})
	t.applied(missing)
	t.False(missing.Found)
}
