package fluss

import (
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
