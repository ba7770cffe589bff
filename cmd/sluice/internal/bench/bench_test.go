package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs test in fake time, with a bench of 300 records in 3 s.
func inBubble(t *testing.T, test func(*testing.T, Bench, *embedded.Cluster), options ...sluice.Option) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		client, err := sluice.Open(t.Context(), cluster.Driver(), options...)
		require.NoError(t, err)
		defer func() { assert.NoError(t, client.Close(t.Context())) }()
		settings := Settings{Table: "t", Rate: 100, Duration: 3 * time.Second, Size: audit.MinSize, Buckets: 4, Producers: 2, ReadBack: true, Create: true}
		test(t, Bench{Settings: settings, Target: target.InProcess(cluster, true), Client: client, Progress: io.Discard}, cluster)
	})
}

type stored struct {
	bucket     int
	key, value []byte
}

// tamper changes what reading back finds.
func tamper(cluster *target.Target, change func([]stored) ([]stored, error)) {
	honest := cluster.Mark
	cluster.Mark = func(ctx context.Context, table string) (*target.Mark, error) {
		mark, err := honest(ctx, table)
		return &target.Mark{ReadSince: func(ctx context.Context, visit target.Visitor) error {
			var records []stored
			readErr := mark.ReadSince(ctx, func(bucket int, key, value []byte) { records = append(records, stored{bucket, key, value}) })
			records, changeErr := change(records)
			for _, r := range records {
				visit(r.bucket, r.key, r.value)
			}
			return errors.Join(readErr, changeErr)
		}}, err
	}
}

func TestAHealthyRunOffersItsScheduleAndFindsItAllEvenAfterAnEarlierRun(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		for range 2 {
			var progress strings.Builder
			b.Progress = &progress
			before := cluster.Counters()
			report, err := b.Run(t.Context())
			require.NoError(t, err)
			assert.Equal(t, measure.Counts{Offered: 300, Applied: 300}, report.Counts)
			assert.Equal(t, verificationOf(audit.Findings{}), report.Verification)
			assert.Equal(t, new(int64(0)), report.Unsent)
			assert.Nil(t, report.EndedEarly)
			assert.InDelta(t, 100, report.RecordsPerSecond, 1)
			assert.Equal(t, cluster.Counters().PayloadBytes-before.PayloadBytes, report.PayloadBytes)
			assert.Equal(t, "server", report.CountedBy)
			assert.Equal(t, 2, strings.Count(progress.String(), "\n"))
		}
	})
}

func TestEachFaultInTheTableFailsTheRun(t *testing.T) {
	for want, change := range map[string]func([]stored) []stored{
		"1 lost":       func(rs []stored) []stored { return rs[1:] },
		"1 duplicated": func(rs []stored) []stored { return append(rs, rs[0]) },
		"1 reordered":  func(rs []stored) []stored { return append(rs[1:], rs[0]) },
		"1 lost, 1 corrupted": func(rs []stored) []stored {
			rs[0].key = nil
			return rs
		},
	} {
		t.Run(want, func(t *testing.T) {
			inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
				tamper(b.Target, func(rs []stored) ([]stored, error) { return change(rs), nil })
				report, err := b.Run(t.Context())
				assert.EqualError(t, err, "reading back found "+want)
				assert.EqualValues(t, 300, report.Applied)
			})
		})
	}
}

func TestARefusedRecordEndsTheRunAndMustNotBeStored(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		table, err := cluster.CreateTable(b.Table, embedded.TableConfig{})
		require.NoError(t, err)
		var refused *sluice.Record
		time.AfterFunc(time.Second, func() {
			table.Reject(func(r *sluice.Record) bool {
				refused = r.Clone()
				return true
			})
		})
		tamper(b.Target, func(rs []stored) ([]stored, error) { return append(rs, stored{0, refused.Key, refused.Value}), nil })

		report, err := b.Run(t.Context())
		assert.ErrorContains(t, err, "1 stored though not applied")
		assert.NotNil(t, report.EndedEarly)
		assert.Less(t, report.ElapsedSeconds, 2.0)
	})
}

func TestWhatWasNotReadBackIsNull(t *testing.T) {
	unreadable := errors.New("unreadable")
	for name, test := range map[string]struct {
		arrange func(*Bench)
		want    error
	}{
		"when turned off":          {arrange: func(b *Bench) { b.ReadBack = false }},
		"when the target lacks it": {arrange: func(b *Bench) { b.Target.Mark = nil }},
		"when it fails half way": {want: unreadable, arrange: func(b *Bench) {
			tamper(b.Target, func(rs []stored) ([]stored, error) { return rs[:150], unreadable })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
				test.arrange(&b)
				report, err := b.Run(t.Context())
				assert.ErrorIs(t, err, test.want)
				encoded, err := json.Marshal(report)
				require.NoError(t, err)
				assert.Contains(t, string(encoded), `"lost":null,"duplicated":null,"reordered":null`)
				assert.Contains(t, report.Text(), "unchecked")
				page, err := report.Page().HTML()
				require.NoError(t, err)
				assert.Equal(t, test.want != nil, strings.Contains(string(page), "The run failed (read back: unreadable)"))
				assert.Equal(t, test.want != nil, strings.Contains(string(encoded), `"failure":"read back: unreadable"`))
			})
		})
	}
}

func TestLatencyCountsFromTheScheduleWhileTheClientHoldsTheProducerUp(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Duration, b.Size = 10*time.Second, 32<<10
		time.AfterFunc(time.Second, func() { cluster.Node(0).Freeze(true) })
		time.AfterFunc(9*time.Second, func() { cluster.Node(0).Freeze(false) })

		report, err := b.Run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, measure.Counts{Offered: 1000, Applied: 1000}, report.Counts)
		// 800 records fall due in the freeze, and wait evenly from 8 s down to nothing.
		assert.InDelta(t, 3000, report.Latency.P50, 200)
		assert.Less(t, report.LatencyFromOffer.P50, 200.0)
		assert.True(t, slices.ContainsFunc(report.Timeline, func(s measure.Sample) bool { return s.Latency == nil }), "a second without results has no latency")
	}, sluice.WithMemoryLimit(1<<20))
}

func TestARunOnADeadClusterEndsAndAccountsForItsWholeSchedule(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Size = 32 << 10
		cluster.Node(0).Kill()
		report, err := b.Run(t.Context())
		assert.EqualError(t, err, "no record was applied")
		assert.Positive(t, *report.Unsent)
		assert.EqualValues(t, 300, report.NotApplied+*report.Unsent)
		assert.NotNil(t, report.FirstError)
	}, sluice.WithMemoryLimit(1<<20), sluice.WithDeliveryTimeout(10*time.Second))
}

func TestAFailedRecordFailsTheRunUnlessSomeAreAllowed(t *testing.T) {
	for name, fault := range map[string]func(*embedded.Node){
		"not applied": func(node *embedded.Node) { node.LockDisk(true) },
		"unknown":     func(node *embedded.Node) { node.Freeze(true) },
	} {
		for _, allowed := range []*int64{nil, new(int64(300))} {
			inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
				b.Thresholds.MaxFailures = allowed
				time.AfterFunc(2*time.Second, func() { fault(cluster.Node(0)) })
				report, err := b.Run(t.Context())
				require.InDelta(t, 200, report.Applied, 2, name)
				if allowed == nil {
					assert.ErrorContains(t, err, fmt.Sprint(300-report.Applied, " of 300 records failed"), name)
				} else {
					assert.NoError(t, err, name)
				}
				cluster.Node(0).Freeze(false)
			}, sluice.WithDeliveryTimeout(time.Second))
		}
	}
}

func TestEachStepBeforeTheLoadSaysWhatItWaitsForAndGivesUp(t *testing.T) {
	for want, arrange := range map[string]func(*Bench, *embedded.Cluster){
		"10s for the table's location": func(b *Bench, cluster *embedded.Cluster) {
			b.Create = false
			cluster.SetLookups(embedded.Lookups{Delay: time.Hour})
		},
		"30s for the table to be ready": func(b *Bench, _ *embedded.Cluster) {
			b.Target.EnsureTable = func(ctx context.Context, _ string, _ int) error {
				<-ctx.Done()
				return ctx.Err()
			}
		},
	} {
		inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
			var progress strings.Builder
			b.Progress = &progress
			arrange(&b, cluster)
			_, err := b.Run(t.Context())
			assert.ErrorContains(t, err, "waited "+want)
			assert.Equal(t, "waiting up to "+want+"\n", progress.String())
		})
	}
}

func TestATimeoutShorterThanTheFirstLookupStillFindsTheTable(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		_, err := cluster.CreateTable(b.Table, embedded.TableConfig{})
		require.NoError(t, err)
		cluster.SetLookups(embedded.Lookups{Delay: time.Second})
		b.Create = false
		_, err = b.Run(t.Context())
		assert.NoError(t, err)
	}, sluice.WithDeliveryTimeout(100*time.Millisecond))
}

func TestAReportOfFormat1KeepsEveryMember(t *testing.T) {
	saved, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	var report Report
	require.NoError(t, json.Unmarshal(saved, &report))
	written, err := json.Marshal(report)
	require.NoError(t, err)
	withoutAdditions := strings.NewReplacer(`"failure":null,`, "", `"cpu_seconds":null,`, "", `"applied":0,"found"`, `"found"`)
	assert.JSONEq(t, string(saved), withoutAdditions.Replace(string(written)))
	assert.Equal(t, formatVersion, report.Format)
}

func TestAFlatOutRunEndsBeforeItOverfillsTheCluster(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		b.Rate, b.Size, b.Target.Capacity = 0, 1024-audit.KeySize, 1<<20
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, measure.Counts{Offered: 1024, Applied: 1024}, report.Counts)
		assert.Contains(t, report.Text(), "the cluster keeps at most 1 MiB")
		assert.Nil(t, report.Unsent)
	})
}

func TestAnInterruptedRunStillReadsBack(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 995*time.Millisecond)
		defer cancel()
		report, err := b.Run(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, measure.Counts{Offered: 100, Applied: 100}, report.Counts)
		assert.Equal(t, verificationOf(audit.Findings{}), report.Verification)
	})
}

func TestTheScheduleHoldsExactlyTheRecordsDueBeforeItsEnd(t *testing.T) {
	for _, s := range []Settings{
		{Rate: 1, Duration: time.Millisecond},
		{Rate: 3, Duration: 1500 * time.Millisecond},
		{Rate: 1000, Duration: time.Second},
		{Rate: 100_000_000, Duration: 24*time.Hour - 1},
	} {
		assert.Less(t, s.due(s.scheduled()-1), s.Duration)
		assert.GreaterOrEqual(t, s.due(s.scheduled()), s.Duration)
	}
}

func TestTheDefaultRateFitsTheCluster(t *testing.T) {
	s := Settings{Duration: 10 * time.Second, Size: 100, ReadBack: true}
	small := &target.Target{Capacity: 512 << 20}
	assert.Zero(t, s.DefaultRate(&target.Target{}))
	assert.EqualValues(t, 100_000, s.DefaultRate(small))
	s.Size = 1 << 20
	assert.EqualValues(t, 51, s.DefaultRate(small))
}
