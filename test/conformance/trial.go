package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

const (
	// patience bounds a test, generously enough for a busy machine.
	patience = 45 * time.Second
	// forever is a linger that no test can wait out.
	forever = time.Minute

	smallMemory = 1 << 20
	rows        = 40
)

// A trial is one test's use of a Target.
type trial struct {
	*require.Assertions
	Target
	test       *testing.T
	ctx        context.Context
	table      Table
	made       int
	afterClose []func()
}

func newTrial(test *testing.T, target Target) *trial {
	t := &trial{Assertions: require.New(test), Target: target, test: test, table: target.NewTable(test)}
	var cancel context.CancelFunc
	t.ctx, cancel = context.WithTimeout(context.Background(), patience)
	test.Cleanup(func() {
		cancel()
		for _, check := range t.afterClose {
			check()
		}
	})
	return t
}

// open returns a client that is closed after the test.
func (t *trial) open(opts ...sluice.Option) *sluice.Client {
	c, err := sluice.Open(t.ctx, t.Driver, opts...)
	t.NoError(err)
	t.test.Cleanup(func() {
		_ = c.Close(t.ctx) // some tests have cut it short already
		t.NoError(t.ctx.Err(), "the test or Close hung")
	})
	return c
}

// records returns puts whose values differ from all others of the trial, to a few rows in every bucket.
func (t *trial) records(count int) []*sluice.Record { return t.padded(count, 0) }

func (t *trial) padded(count, size int) []*sluice.Record {
	records := make([]*sluice.Record, count)
	for i := range records {
		row := t.made % rows
		records[i] = &sluice.Record{
			Table: t.table.Name,
			Key:   fmt.Appendf(nil, "%d-row-%d", row%Buckets, row),
			Value: fmt.Appendf(nil, "value %-*d", size, t.made),
			Tag:   t.made,
		}
		t.made++
	}
	return records
}

// send calls Send for each record, and does not wait for the results.
func (t *trial) send(ctx context.Context, c *sluice.Client, records []*sluice.Record) pending {
	return sendAll(records, func(r *sluice.Record, done func(sluice.Result)) error { return c.Send(ctx, r, done) })
}

// match checks that each record has exactly one well-formed result, and returns those in the records' order.
func (t *trial) match(records []*sluice.Record, results []sluice.Result) []sluice.Result {
	t.Equal(len(records), len(results), "results")
	byRecord := make(map[*sluice.Record]sluice.Result, len(results))
	for _, result := range results {
		t.Equal(result.Outcome == sluice.Applied, result.Err == nil, "outcome %v with error %v", result.Outcome, result.Err)
		t.False(sluice.Retriable(result.Err) && result.Outcome != sluice.NotApplied, "retriable, but %v", result.Outcome)
		byRecord[result.Record] = result
	}
	matched := make([]sluice.Result, len(records))
	for i, r := range records {
		var found bool
		matched[i], found = byRecord[r]
		t.True(found, "record %d has no result", i)
	}
	return matched
}

func (t *trial) applied(results ...sluice.Result) {
	for _, result := range results {
		t.NoError(result.Err)
		t.Equal(sluice.Applied, result.Outcome)
	}
}

// refused checks that a record was not applied for all of the causes.
func (t *trial) refused(result sluice.Result, causes ...error) {
	t.Equal(sluice.NotApplied, result.Outcome, "%v", result.Err)
	t.EqualValues(-1, result.Offset)
	for _, cause := range causes {
		t.ErrorIs(result.Err, cause)
	}
	err, ok := errors.AsType[*sluice.Error](result.Err)
	t.True(ok, "%T is not a *sluice.Error", result.Err)
	t.Equal(result.Record.Table, err.Table)
	t.ErrorContains(err, result.Record.Table)
}

// audit checks that the table holds just what the results of puts say. Each
// sender's results are in the order of submission, which must have been kept.
func (t *trial) audit(senders ...[]sluice.Result) {
	writes := t.table.ReadBack(t.test)
	places := make(map[string]int, len(writes))
	for i, w := range writes {
		_, twice := places[string(w.Value)]
		t.False(twice, "%.20q is stored twice", w.Value)
		places[string(w.Value)] = i
	}
	for _, results := range senders {
		latest := map[string]int{}
		for _, result := range results {
			value := string(result.Record.Value)
			place, stored := places[value]
			delete(places, value)
			if result.Outcome != sluice.Applied {
				t.False(stored && result.Outcome == sluice.NotApplied, "%.20q is stored after %v", value, result.Err)
				continue
			}
			t.True(stored, "%.20q is applied but not stored", value)
			t.agrees(result, writes[place])
			unit := t.unitOfOrder(result)
			t.GreaterOrEqual(place, latest[unit], "%.20q overtook an earlier record", value)
			latest[unit] = place
		}
	}
	t.Zero(len(places), "records are stored that nobody sent")
}

func (t *trial) agrees(result sluice.Result, w Write) {
	t.Equal(result.Record.Key, w.Key)
	if t.Offsets {
		t.Equal(w.Offset, result.Offset)
	} else {
		t.EqualValues(-1, result.Offset)
	}
	if t.NumberedBuckets {
		t.Equal(sluice.BucketNumber(w.Bucket), result.Bucket)
	}
}

func (t *trial) unitOfOrder(result sluice.Result) string {
	if t.OrderPerRow {
		return string(result.Record.Key)
	}
	return result.Bucket.String()
}

// allStored checks that every record was applied, and that the table has them and nothing else.
func (t *trial) allStored(records []*sluice.Record, results []sluice.Result) {
	results = t.match(records, results)
	t.applied(results...)
	t.audit(results)
}
