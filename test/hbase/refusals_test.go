//go:build clusters

package hbase

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/test/cluster"
)

const (
	doNotRetry   = "org.apache.hadoop.hbase.DoNotRetryIOException"
	constraint   = "org.apache.hadoop.hbase.constraint.ConstraintException"
	accessDenied = "org.apache.hadoop.hbase.security.AccessDeniedException"
)

func TestExactlyTheSubclassesOfDoNotRetryAreKnownByName(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		classes, err := h.Exceptions(t.Context(), doNotRetry)
		require.NoError(t, err)
		require.True(t, classes[constraint])
		known := map[string]bool{}
		for class := range classes {
			known[class] = hbasewire.ReadException(new(hbasewire.Decoder).Open(hbasewire.Message{}.Text(1, class))).DoNotRetry
		}
		require.Equal(t, classes, known)
	})
}

func TestAPutThatACoprocessorRefusesFailsAlone(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		good := s.puts(40, "good")
		results := s.client.Do(s.ctx, slices.Concat(good[:20], []*sluice.Record{
			s.faulty("constraint", "x", "before "+constraint), s.faulty("denied", "x", "before "+accessDenied),
			s.faulty("other", "x", "before "+doNotRetry), s.faulty("too late", "x", "after "+accessDenied),
		}, good[20:]))

		s.refusedWith("ConstraintException", results[20])
		s.refusedWith("AccessDeniedException", results[21])
		s.refusedWith("DoNotRetryIOException", results[22])
		s.Equal(sluice.Unknown, results[23].Outcome)
		for _, result := range slices.Delete(results, 20, 24) {
			s.NoError(result.Err)
		}
		seen := s.javaSees()
		s.Equal("x", seen["too late/d:v"])
		s.Len(seen, len(good)+2)
	})
}

func TestARowTooBigToReadFailsAtOnce(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		s.table = s.create("", hbaseadmin.Schema{Attributes: map[string]string{"hbase.table.max.rowsize": "1000"}})
		puts := []*sluice.Record{s.put("big", strings.Repeat("x", 2000)), s.put("small", "x")}
		s.do(puts...)
		results := s.open(hbase.Config{}).Do(s.ctx, getsOf(puts))
		s.refusedWith("RowTooBigException", results[0])
		s.ErrorIs(results[0].Err, sluice.ErrTooLarge)
		s.False(sluice.Retriable(results[0].Err))
		s.True(results[1].Found)
	})
}

func TestABatchThatWasWrittenInPartAndThenRefusedIsUnknown(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		// The first part fills the memstore, so the region is too busy for the second.
		s.table = s.create("", hbaseadmin.Schema{Attributes: map[string]string{
			"hbase.regionserver.minibatch.size": "10", "MEMSTORE_FLUSHSIZE": "65536", "hbase.hregion.memstore.block.multiplier": "1",
			"hbase.table.sanity.checks": "false",
		}})
		puts := s.puts(90, strings.Repeat("x", 10<<10))
		results := s.open(hbase.Config{}, sluice.WithMaxRetries(0)).Do(s.ctx, puts)

		seen, storedButRefused := s.javaSees(), 0
		for i, result := range results {
			if _, stored := seen[string(puts[i].Key)+"/d:v"]; stored && result.Err != nil {
				s.ErrorContains(result.Err, "RegionTooBusyException")
				s.Equal(sluice.Unknown, result.Outcome)
				storedButRefused++
			}
		}
		s.Positive(storedButRefused)
	})
}
