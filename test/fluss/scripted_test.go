package fluss

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// The scripted table keeps seven days.
const expired, alsoExpired, retained, alsoRetained = "20010101", "20010102", "99990101", "99990102"

// schemaTrustedFor is how long a client may rely on its last check of a schema.
const schemaTrustedFor = 20 * time.Millisecond

func rowsOf(day string, count int) (records []*sluice.Record) {
	for n := range count {
		records = append(records, put("t", sluice.String("day", day), sluice.String("key", fmt.Sprint(n))))
	}
	return records
}

func forBothKinds(t *testing.T, test func(*testing.T, *script)) {
	t.Run("log", func(t *testing.T) { test(t, startScript(t, false)) })
	t.Run("primary key", func(t *testing.T) { test(t, startScript(t, true)) })
}

func TestExpiredPartitionsShareTheSequenceOfTheHistoricalOne(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		s.change(func() { s.partitions[retained] = partition{1, 1} })
		client := open(t, s.config())
		for range 3 {
			results := apply(t, client, slices.Concat(rowsOf(expired, 5), rowsOf(retained, 5), rowsOf(alsoExpired, 5))...)
			require.Equal(t, "__historical__/0", results[0].Bucket.String())
		}

		records, next, isHistorical := map[string]int{}, 0, map[int]bool{}
		batches := s.takeBatches()
		writer := batches[slices.IndexFunc(batches, func(b batch) bool { return b.original != "" })].writer
		for _, b := range batches {
			records[b.original] += b.records
			require.Equal(t, b.partition == historicalID, b.original != "")
			if was, seen := isHistorical[b.request]; seen {
				require.Equal(t, was, b.original != "", "one request has both kinds")
			}
			if isHistorical[b.request] = b.original != ""; b.original != "" {
				require.Equal(t, []int{int(writer), next}, []int{int(b.writer), b.sequence})
				next++
			}
		}
		require.Equal(t, map[string]int{expired: 15, alsoExpired: 15, "": 15}, records)
	})
}

func TestExpiredPartitionsShareTheBackoffOfTheHistoricalOne(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		s.change(func() {
			s.partitions[retained] = partition{1, 1}
			s.judge = func(b batch) flusswire.Code {
				return map[string]flusswire.Code{expired: flusswire.DiskWriteLocked}[b.original]
			}
		})
		client := open(t, s.config(), sluice.WithDiskBackoff(time.Hour, time.Hour), sluice.WithLinger(0))
		apply(t, client, slices.Concat(rowsOf(alsoExpired, 1), rowsOf(retained, 1))...)
		send(t, client, rowsOf(expired, 1)[0])
		require.Eventually(t, func() bool {
			return slices.ContainsFunc(client.Stats().Tables[0].Buckets, func(b messages.BucketStats) bool { return len(b.Holds) > 0 })
		}, patience, 5*time.Millisecond)
		s.takeBatches()

		held := rowsOf(alsoExpired, 1)[0]
		held.Deadline = time.Now().Add(300 * time.Millisecond)
		require.ErrorIs(t, client.DoOne(t.Context(), held).Err, sluice.ErrThrottled)
		require.Empty(t, s.takeBatches())
		apply(t, client, rowsOf(retained, 1)...) // the refusal was of one bucket, not of the node
	})
}

func TestRowsFollowAPartitionThatExpiresToTheHistoricalOne(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		s.change(func() { s.partitions[expired] = partition{1, 2} })
		client := open(t, s.config())
		require.Equal(t, expired, apply(t, client, rowsOf(expired, 1)...)[0].Bucket.Name(), "it still exists")
		s.change(func() { delete(s.partitions, expired) })
		for _, result := range apply(t, client, rowsOf(expired, 10)...) {
			require.Equal(t, "__historical__", result.Bucket.Name())
		}
	})
}

func TestAGetInAnExpiredPartitionAsksTheHistoricalOneAndWaitsWhenThrottled(t *testing.T) {
	s := startScript(t, true)
	s.change(func() {
		s.judge = func(batch) flusswire.Code {
			return map[int]flusswire.Code{0: flusswire.HistoricalThrottled}[len(s.batches)]
		}
	})
	apply(t, open(t, s.config()), get("t", rowsOf(expired, 1)[0].Fields...))
	batches := s.takeBatches()
	require.Len(t, batches, 2)
	for _, b := range batches {
		require.Equal(t, expired, b.original)
		require.EqualValues(t, historicalID, b.partition)
	}
	require.Greater(t, batches[1].at.Sub(batches[0].at), 20*time.Millisecond)
}

func TestAGetAsksTheHistoricalPartitionWhileItsOwnIsMissingWhateverTheClientsClock(t *testing.T) {
	s := startScript(t, true)
	s.change(func() { s.properties = `"table.auto-partition.time-zone": "GMT+14:00",` })
	client, r := open(t, s.config()), get("t", rowsOf(retained, 1)[0].Fields...)
	apply(t, client, r)
	s.change(func() { s.partitions[retained] = partition{1, 1} })
	apply(t, client, r)
	batches := s.takeBatches()
	require.Len(t, batches, 2)
	require.Equal(t, []int64{historicalID, 1}, []int64{batches[0].partition, batches[1].partition})
	require.Equal(t, []string{retained, ""}, []string{batches[0].original, batches[1].original})
}

func TestAWriteDoesNotFollowAGetToTheHistoricalPartition(t *testing.T) {
	s := startScript(t, true)
	config := s.config()
	config.DisablePartitionCreation = true
	client := open(t, config)
	apply(t, client, get("t", rowsOf(retained, 1)[0].Fields...))
	s.takeBatches()
	requireRefused(t, client.DoOne(t.Context(), rowsOf(retained, 1)[0]), "DisablePartitionCreation")
	require.Empty(t, s.takeBatches())
}

func TestAWriteGoesToTheHistoricalPartitionIfTheServerSaysThatItsOwnHasExpired(t *testing.T) {
	s, coordinator := startScript(t, true), startScript(t, true)
	coordinator.change(func() {
		coordinator.role, coordinator.tablet, coordinator.coordinator = flusswire.Coordinator, s.addr, coordinator.addr
	})
	s.change(func() { s.coordinator = coordinator.addr })
	client := open(t, s.config())
	require.Equal(t, "__historical__", apply(t, client, rowsOf(retained, 1)...)[0].Bucket.Name())
	requireRefused(t, client.DoOne(t.Context(), rowsOf("2001-01-01", 1)[0]), "yyyyMMdd")
	requireRefused(t, client.DoOne(t.Context(), rowsOf("someday", 1)[0]), "PARTITION_SPEC_INVALID")
}

func TestAPutOfAWholeRowIsNotSentUntilItsSchemaIsConfirmed(t *testing.T) {
	s := startScript(t, true)
	s.change(func() { s.properties = `"table.merge-engine": "versioned",` })
	client := open(t, s.config())
	apply(t, client, rowsOf(expired, 1)...)
	s.takeBatches()

	s.change(func() { s.delays = map[flusswire.API]time.Duration{flusswire.GetTableInfo: time.Second} })
	time.Sleep(schemaTrustedFor)
	done := send(t, client, rowsOf(expired, 1)[0])
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.Error(t, client.Close(ctx))
	require.ErrorIs(t, (<-done).Err, sluice.ErrClosed)
	require.Empty(t, s.takeBatches())
}

func TestAClusterRebuiltAtTheSameAddressIsSentNothingThatWasMeantForTheOldOne(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		client := open(t, s.config())
		apply(t, client, rowsOf(expired, 1)...)
		s.change(func() {
			s.created, s.batches = s.created+1, nil
			for _, conn := range s.conns {
				conn.Close()
			}
		})
		// The client may not have noticed the hang-up before it sends the first, which is then in doubt.
		if first := client.DoOne(t.Context(), rowsOf(expired, 1)[0]); first.Err != nil {
			require.Equal(t, sluice.Unknown, first.Outcome)
		}
		apply(t, client, rowsOf(expired, 1)...)
		batches := s.takeBatches()
		require.Equal(t, []int{2, 0}, []int{int(batches[0].writer), batches[0].sequence}, "the new cluster may give the old id to another client")
	})
}

func TestAnOlderServerIsSentNoHistoricalWrite(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		s.change(func() { s.versions[flusswire.ProduceLog], s.versions[flusswire.PutKV] = 0, 2 })
		requireRefused(t, open(t, s.config()).DoOne(t.Context(), rowsOf(expired, 1)[0]), "older than 1.0")
		require.Empty(t, s.takeBatches())
	})
}

func TestEachPartitionHasItsOwnBucketCountAndAChangeIsFollowed(t *testing.T) {
	forBothKinds(t, func(t *testing.T, s *script) {
		s.change(func() { s.partitions[retained], s.partitions[alsoRetained] = partition{1, 2}, partition{2, 5} })
		client := open(t, s.config())
		bucketsOf := func(day string) (numbers []int) {
			for _, result := range apply(t, client, rowsOf(day, 50)...) {
				n, _ := result.Bucket.Number()
				numbers = append(numbers, n)
			}
			return numbers
		}
		ofFive := bucketsOf(alsoRetained)
		require.Equal(t, []int{1, 4}, []int{slices.Max(bucketsOf(retained)), slices.Max(ofFive)})

		s.change(func() { s.partitions[retained] = partition{1, 5} })
		require.Equal(t, ofFive, bucketsOf(retained))

		records, numbers := map[flusswire.Code]int{}, map[[4]int64]bool{}
		for _, b := range s.takeBatches() {
			records[b.code] += b.records
			if number := [4]int64{b.partition, b.bucket, b.writer, int64(b.sequence)}; b.code == 0 {
				require.False(t, numbers[number], "a sequence number is used for two batches")
				numbers[number] = true
			}
		}
		require.Equal(t, 150, records[0])
		require.Positive(t, records[flusswire.InvalidBucketRouting])
	})
}

func TestWritesArePipelinedAndTheirAnswersMayOvertakeEachOther(t *testing.T) {
	s := startScript(t, false)
	client := open(t, s.config())
	apply(t, client, rowsOf(expired, 1)...)
	const window = 5
	var withheld []byte
	s.change(func() {
		s.batches = nil
		s.mangle = func(frame []byte) []byte {
			if withheld = append(frame, withheld...); s.requests <= window {
				return nil
			}
			return withheld
		}
	})
	var results []<-chan sluice.Result
	for _, r := range rowsOf(expired, window) {
		results = append(results, send(t, client, r))
		require.Eventually(t, func() bool { return len(s.takeBatches()) == 1 }, patience, time.Millisecond)
	}
	for _, done := range results {
		require.NoError(t, (<-done).Err)
	}
	require.EqualValues(t, 1, client.Stats().Dials)
}

func TestOpenRefusesAServerOlderThan09(t *testing.T) {
	s := startScript(t, false)
	s.change(func() { s.role = flusswire.AnyServer })
	_, err := sluice.Open(t.Context(), fluss.New(s.config()))
	require.ErrorContains(t, err, "older than 0.9")
}

func TestAForgottenWriterStartsAgainUnderANewID(t *testing.T) {
	s := startScript(t, false)
	s.change(func() {
		s.judge = func(b batch) flusswire.Code {
			return map[bool]flusswire.Code{true: flusswire.OutOfOrderSequence}[b.writer == 1 && b.sequence > 0]
		}
	})
	client := open(t, s.config())
	apply(t, client, rowsOf(expired, 1)...)
	apply(t, client, rowsOf(expired, 1)...)
	last := s.takeBatches()[2]
	require.Equal(t, []int{2, 0}, []int{int(last.writer), last.sequence})
}

func TestAfterNonsenseTheSameBatchIsSentOnANewConnection(t *testing.T) {
	for name, spoil := range map[string]func(frame []byte){
		"a negative size":     func(frame []byte) { frame[0] = 0xff },
		"over the limit":      func(frame []byte) { binary.BigEndian.PutUint32(frame, flusswire.MaxFrame+100) },
		"an unknown kind":     func(frame []byte) { frame[4] = 9 },
		"another id":          func(frame []byte) { frame[5] = 0x7f },
		"a truncated message": func(frame []byte) { frame[3]-- },
		"no buckets":          func(frame []byte) { frame[3] = 5 },
		"another bucket":      func(frame []byte) { frame[14]++ },
	} {
		t.Run(name, func(t *testing.T) {
			s := startScript(t, false)
			s.change(func() {
				s.mangle = func(frame []byte) []byte {
					if s.requests == 1 {
						spoil(frame)
					}
					return frame
				}
			})
			client := open(t, s.config())
			apply(t, client, rowsOf(expired, 1)...)
			batches := s.takeBatches()
			require.Len(t, batches, 2)
			require.Equal(t, []int{1, 0}, []int{int(batches[1].writer), batches[1].sequence})
			require.EqualValues(t, 2, client.Stats().Dials)
			require.Zero(t, client.Stats().Timeouts)
		})
	}
}

func TestALookupWhoseAnswerIsTooLargeIsSplit(t *testing.T) {
	s := startScript(t, true)
	s.change(func() {
		s.mangle = func(frame []byte) []byte {
			if s.batches[len(s.batches)-1].records > 1 {
				frame = append(frame, make([]byte, flusswire.MaxFrame)...)
				binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
			}
			return frame
		}
	})
	gets := rowsOf(expired, 2)
	gets[0].Op, gets[1].Op = sluice.Get, sluice.Get
	client := open(t, s.config(), sluice.WithLinger(time.Minute))
	apply(t, client, gets[0]) // once the bucket is located, the two go together
	apply(t, client, gets...)
	require.Len(t, s.takeBatches(), 4)
	require.EqualValues(t, 1, client.Stats().Dials)
}

func TestOpenNamesWhatIsWrongWithAConfig(t *testing.T) {
	seeds := []string{startScript(t, false).addr}
	for mention, config := range map[string]fluss.Config{
		"Config.Seeds is empty": {},
		"Config.Seeds[1]":       {Seeds: append(seeds, "fluss://user:secret@host")},
		"Config.KeyColumn":      {Seeds: seeds, KeyColumn: "value"},
		"Config.MaxRecordBytes": {Seeds: seeds, MaxRecordBytes: -1},
	} {
		_, err := sluice.Open(t.Context(), fluss.New(config))
		require.ErrorContains(t, err, mention)
		require.NotContains(t, err.Error(), "secret")
	}
}
