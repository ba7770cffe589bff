package hbase

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

func recordOf(op messages.Op, fields ...messages.Field) *messages.Record {
	return &messages.Record{Op: op, Key: []byte("row"), Fields: fields}
}

func putOf(column string, fields ...messages.Field) *messages.Record {
	return recordOf(messages.Put, append(fields, messages.String(column, "x"))...)
}

func at(millis int64, r *messages.Record) *messages.Record {
	r.Timestamp = time.UnixMilli(millis)
	return r
}

func callOf(records ...*messages.Record) *messages.Record { return driver.Combine(records) }

func TestAnAtomicCallThatHBaseWouldNotKeepAsWrittenIsRefusedAtItsLaterRecord(t *testing.T) {
	deleteOf := func(fields ...messages.Field) *messages.Record { return recordOf(messages.Delete, fields...) }
	increment := recordOf(messages.Increment, messages.Int64("a", 1))
	for i, c := range []struct {
		first, second *messages.Record
		cause         string
	}{
		{putOf("a"), putOf("d:a"), `"d:a" twice`},
		{deleteOf(), putOf("a"), "twice"},
		{deleteOf(Family("d")), putOf("a"), "twice"},
		{recordOf(messages.Put, messages.Null("a")), putOf("a"), "twice"},
		{putOf("a"), deleteOf(messages.Column("a")), "twice"},
		{putOf("a"), deleteOf(Family("d")), `family "d" twice`},
		{putOf("a"), deleteOf(IfAbsent("a")), "row twice"},
		{increment, increment, "twice"},
		{at(1, putOf("a")), increment, "twice"},
		{at(1, deleteOf()), putOf("a"), "twice"},
		{at(1, deleteOf()), at(1, putOf("a")), "twice"},
		{at(2, putOf("a")), at(1, deleteOf()), "twice"},
		{putOf("a", SkipWAL.Field()), putOf("b", SyncWAL.Field()), "one durability"},
		{putOf("a", IfAbsent("a")), putOf("b", IfAbsent("b")), "one condition"},
		{putOf("a"), putOf("b", IfAbsent(":b")), "a family has"},
		{putOf("a"), recordOf(messages.Put, IfAbsent("a")), "nothing to put"},

		{at(1, deleteOf()), at(2, putOf("a")), ""},
		{deleteOf(), deleteOf(messages.Column("a")), ""},
		{deleteOf(Family("e"), messages.Column("b")), putOf("a"), ""},
		{putOf("a", IfAbsent("a")), putOf("b", IfAbsent("a")), ""},
	} {
		_, _, err := (&table{defaults}).Route(callOf(c.first, c.second))
		if c.cause == "" {
			require.NoError(t, err, "case %d", i)
			continue
		}
		require.ErrorContains(t, err, c.cause, "case %d", i)
		fault, ok := errors.AsType[*driver.RecordError](err)
		require.True(t, ok && fault.Index == 1, "case %d", i)
	}
}

func TestAMisplacedConditionOrGetOptionIsRefusedByName(t *testing.T) {
	for cause, r := range map[string]*messages.Record{
		"operation is get":        recordOf(messages.Get, IfAbsent("a")),
		"operation is append":     recordOf(messages.Append, messages.String("a", "x"), IfAbsent("a")),
		"one condition":           putOf("a", IfAbsent("a"), IfEquals("a", []byte("x"))),
		"put takes no versions":   putOf("a", Versions(1)),
		"takes no time range":     recordOf(messages.Delete, TimeRange(time.Time{}, time.Time{})),
		"at least 1":              recordOf(messages.Get, Versions(0)),
		"before it begins":        recordOf(messages.Get, TimeRange(time.UnixMilli(2), time.UnixMilli(1))),
		"before 1970":             recordOf(messages.Get, TimeRange(time.UnixMilli(-1), time.Time{})),
		"get takes no durability": recordOf(messages.Get, SkipWAL.Field()),
	} {
		_, _, err := (&table{defaults}).Route(r)
		require.ErrorContains(t, err, cause)
	}
}

func TestOnlyWhatIsSafeToRepeatMayBeRepeatedAndEachFitsItsSize(t *testing.T) {
	long := make([]byte, 20_000)
	for r, once := range map[*messages.Record]bool{
		putOf("a", IfEquals(string(long), long), TTL(time.Hour)):                          true,
		{Op: messages.Delete, Key: long, Fields: []messages.Field{IfAbsent("")}}:          true,
		callOf(putOf("a"), putOf("b", IfAbsent("b"))):                                     true,
		callOf(putOf("a"), recordOf(messages.Increment, messages.Int8("b", 1))):           true,
		callOf(putOf("a", SkipWAL.Field()), putOf("b")):                                   false,
		recordOf(messages.Get, Versions(math.MaxInt), TimeRange(time.Now(), time.Time{})): false,
	} {
		route, _, err := (&table{defaults}).Route(r)
		require.NoError(t, err)
		require.Equal(t, once, route.Once)
		empty, batch := len(encoded(t, defaults).Extra), encoded(t, defaults, r)
		require.LessOrEqual(t, len(batch.Extra)+len(batch.Data)-empty, route.Size)
	}
}

func TestEachRecordOfAMixedBatchGetsTheFateOfItsOwnRegionAction(t *testing.T) {
	conditional := putOf("a", IfAbsent("a"))
	batch := encoded(t, defaults, conditional, putOf("a"), conditional, putOf("a"), conditional, conditional)
	processed := func(done bool) message { return regionResult(message{}.Bool(3, done)) }
	busy := regionResult(regionFailed(thrown("RegionTooBusyException", "")))
	afterWrite := regionResult(regionFailed(thrown("security.AccessDeniedException", "", "RegionCoprocessorHost.postCheckAndMutate")))
	ordinary := regionResult(failed(1, thrown("NoSuchColumnFamilyException", "")), succeeded(0, 0))
	read := func(results ...message) (resp driver.Response, err error) {
		d := newDecoder(defaults.value)
		err = d.decode(hbasewire.Reply{Body: slices.Concat(results...)}, []*driver.Batch{batch}, &resp)
		return resp, err
	}

	resp, err := read(ordinary, processed(false), processed(true), busy, afterWrite)
	require.NoError(t, err)
	var actions []driver.Action
	answers := resp.Verdicts[0].Answers
	for _, a := range answers {
		actions = append(actions, a.Action)
	}
	require.Equal(t, []driver.Action{driver.Fail, driver.Done, driver.Done, driver.Fail, driver.Retry, driver.Fail}, actions)
	require.ErrorIs(t, answers[0].Err, messages.ErrConditionFailed)
	require.Equal(t, messages.Unknown, answers[5].Outcome)
	require.Equal(t, regionBusy, resp.Verdicts[0].Signal)

	_, err = read(ordinary, processed(true), processed(true), processed(true))
	require.ErrorContains(t, err, "a region has no result")
	_, err = read(ordinary, processed(true), processed(true), processed(true), regionResult())
	require.ErrorContains(t, err, "an atomic action has no result")
}
