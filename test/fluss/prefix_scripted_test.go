package fluss

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/test/cluster"
)

func getPrefix(table string, fields ...sluice.Field) *sluice.Record {
	return get(table, append(slices.Clip(fields), fluss.Prefix())...)
}

func prefixesOf(day string, count int) (records []*sluice.Record) {
	for _, r := range rowsOf(day, count) {
		records = append(records, getPrefix(r.Table, r.Fields...))
	}
	return records
}

func startPrefixScript(t *testing.T, buckets int64) *script {
	s := startScript(t, true)
	s.change(func() {
		s.longKey, s.properties, s.partitions[retained] = true, `"table.kv.format-version": "2",`, partition{1, buckets}
	})
	return s
}

func TestPrefixLookupsAreBatchedAndStateTheCountOfBuckets(t *testing.T) {
	s := startPrefixScript(t, 2)
	client := open(t, s.config())
	apply(t, client, prefixesOf(retained, 1)...)
	s.takeBatches()
	apply(t, client, prefixesOf(retained, 50)...)
	batches, prefixes := s.takeBatches(), 0
	for _, b := range batches {
		prefixes += b.records
		require.EqualValues(t, 2, b.count)
	}
	require.Equal(t, 50, prefixes)
	require.Less(t, len(batches), 25)
}

func TestAPrefixLookupThatWouldNeedTheHistoricalPartitionIsRefusedUnsent(t *testing.T) {
	s := startPrefixScript(t, 1)
	results := open(t, s.config()).Do(t.Context(), slices.Concat(prefixesOf(expired, 1), prefixesOf(retained, 1)))
	requireRefused(t, results[0], "no prefix lookup in __historical__")
	require.NoError(t, results[1].Err)
	batches := s.takeBatches()
	require.Len(t, batches, 1)
	require.EqualValues(t, 1, batches[0].partition)
}

func TestAPrefixWithTooManyRowsFailsAlone(t *testing.T) {
	const row = "\x01\x00\x00\x00\x00\x00" // schema 1, no nulls, two empty texts and 0
	for name, rows := range map[string]func() message{
		"on the wire":  func() message { return message{}.Bytes(1, make([]byte, flusswire.MaxFrame)) },
		"once decoded": func() message { return slices.Repeat(message{}.Text(1, row), 1<<19) },
	} {
		t.Run(name, func(t *testing.T) {
			s := startPrefixScript(t, 2)
			client := open(t, s.config())
			ofBucket := map[string]*sluice.Record{}
			for _, result := range apply(t, client, prefixesOf(retained, 20)...) {
				ofBucket[result.Bucket.String()] = result.Record
			}
			lists := []message{rows(), message{}.Text(1, row)}
			s.change(func() {
				s.mangle = func(frame []byte) []byte {
					var answer message
					for _, b := range s.batches {
						if b.request == s.requests {
							answer = answer.Bytes(1, message{}.Int(1, b.partition).Int(2, b.bucket).Bytes(5, lists[b.bucket]))
						}
					}
					return cluster.FlussAnswer(binary.BigEndian.Uint32(frame[5:]), 0, answer)
				}
			})
			results := client.Do(t.Context(), []*sluice.Record{ofBucket[retained+"/0"], ofBucket[retained+"/1"]})
			require.ErrorIs(t, results[0].Err, sluice.ErrTooLarge)
			require.Equal(t, sluice.NotApplied, results[0].Outcome)
			require.NoError(t, results[1].Err)
			require.Len(t, results[1].Fields, 1)
			require.EqualValues(t, 1, client.Stats().Dials)
		})
	}
}

func TestAnAtomicCallIsRefusedByNameAndSendsNothing(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		client := open(t, s.config())
		for i, result := range client.Do(t.Context(), rowsOf(expired, 3), sluice.Atomic()) {
			require.Equal(t, sluice.NotApplied, result.Outcome, "record %d", i)
			require.ErrorContains(t, result.Err, "Fluss has no atomic writes, so it refuses Atomic()")
		}
		require.NoError(t, client.Close(t.Context()))
		s.change(func() { require.Zero(t, s.requests+int(s.writers)) })
		require.Zero(t, client.Stats().Dials+client.Stats().Lookups.Total())
	})
}
