package fluss

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

func TestOnlyTheBucketOfAWriteCanBeADuplicate(t *testing.T) {
	outcome := func(api flusswire.API, answer flusswire.Answer) messages.Outcome {
		m := manifest{api: api, entries: []entry{{address: address{flusswire.None, 0}, records: 1}}}
		var resp driver.Response
		require.NoError(t, m.decode(answer, &resp))
		return resp.Verdicts[0].Outcome
	}
	ofBucket := flusswire.Answer{Body: flusswire.Message{}.Bytes(1, flusswire.Message{}.Int(2, 0).Int(3, int64(flusswire.DuplicateSequence)))}
	require.Equal(t, messages.Applied, outcome(flusswire.PutKV, ofBucket))
	require.NotEqual(t, messages.Applied, outcome(flusswire.Lookup, ofBucket), "it would pass for a missing row")
	require.Equal(t, messages.Unknown, outcome(flusswire.PutKV, flusswire.Answer{Refusal: &flusswire.Error{Code: flusswire.DuplicateSequence}}))
}

func TestNothingIsSentOfARequestThatFailsForItsHistoricalBatch(t *testing.T) {
	described := tableOf(t, keyedTable)
	batch := func(number int32, historical bool) *driver.Batch {
		records := []*messages.Record{{Key: []byte("k"), Value: []byte("the payload")}}
		return &driver.Batch{Table: described, Handle: &bucket{latest: described, number: number, historical: historical}, Records: records}
	}
	for _, historicalFirst := range []bool{false, true} {
		frame, m := frameOf(t, batch(0, historicalFirst), batch(1, !historicalFirst))
		require.NotContains(t, string(frame), "the payload")
		resp := new(driver.Response)
		require.NoError(t, m.decode(flusswire.Answer{}, resp))
		require.ErrorIs(t, resp.Verdicts[0].Err, errNoHistoricalWrites)
	}
}

func TestARefusalMatchesItsCodeAndNamesItOnce(t *testing.T) {
	refusal := &flusswire.Error{Code: flusswire.Authorization, Message: "no"}
	for _, err := range []error{verdictOn(refusal, messages.ScopeBucket).Err, controlError(refusal)} {
		require.ErrorIs(t, err, Code(48))
		require.NotErrorIs(t, err, Code(46))
		require.EqualError(t, err, `AUTHORIZATION (48): "no"`)
	}
}

func TestAnOversizedBucketDoesNotFailTheOthersOfItsAnswer(t *testing.T) {
	body := flusswire.Message{}.Bytes(1, flusswire.Message{}.Int(2, 0).Bytes(5, make([]byte, flusswire.MaxFrame)))
	body = body.Bytes(1, flusswire.Message{}.Int(2, 1).Bytes(5, flusswire.Message{}.Text(1, "\x01\x00\x00\x01k\x01v")))
	for _, api := range []flusswire.API{flusswire.Lookup, flusswire.PrefixLookup} {
		m := manifest{api: api}
		for i := range 2 {
			m.entries = append(m.entries, entry{address: address{flusswire.None, int32(i)}, latest: tableOf(t, keyedTable), batch: i, records: 1})
		}
		c := conn{wire: &flusswire.Conn{FrameReader: flusswire.NewFrameReader(bytes.NewReader(body))}}
		var resp driver.Response
		require.NoError(t, c.decode(&m, flusswire.Answer{Oversized: len(body)}, &resp))
		require.ErrorIs(t, resp.Verdicts[0].Err, messages.ErrTooLarge)
		require.True(t, resp.Verdicts[1].Answers[0].Found)
	}
}

func TestPrefixesThatOtherBucketsLeftNoRoomForAreAskedAgain(t *testing.T) {
	rows := flusswire.Message{}.Bytes(5, flusswire.Message{}.Text(1, "\x01\x00\x00\x01k\x01v"))
	answer := flusswire.Answer{Body: flusswire.Message{}.Bytes(1, append(flusswire.Message{}.Int(2, 0), rows...))}
	for prefixes, want := range map[int]driver.Action{1: driver.Retry, 2: driver.Split} {
		m := manifest{api: flusswire.PrefixLookup, decoded: flusswire.MaxFrame - 1}
		m.entries = []entry{{address: address{flusswire.None, 0}, latest: tableOf(t, keyedTable), records: prefixes}}
		var resp driver.Response
		require.NoError(t, m.decode(answer, &resp))
		require.Equal(t, want, resp.Verdicts[0].Action)
	}
}
