package spool

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A scene is a spool on a disk in memory, and an embedded cluster of two nodes, in fake time.
type scene struct {
	*testing.T
	*Spool
	cluster *embedded.Cluster
	disk    *disk
	config  Config
	options []sluice.Option
	// added counts the records that record has made.
	added int
}

// play runs a test before the spool is opened.
func play(t *testing.T, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		s := &scene{T: t, cluster: cluster, disk: newDisk()}
		s.config = Config{Dir: spoolDir, files: s.disk}
		defer func() {
			if s.Spool != nil {
				_ = s.Close(context.Background()) // Tests that care about the error close the spool themselves.
			}
		}()
		test(s)
	})
}

// reopen closes the spool, if one is open, and opens it.
func (s *scene) reopen() {
	s.Helper()
	if s.Spool != nil {
		require.NoError(s, s.Close(s.Context()))
	}
	var err error
	s.Spool, err = Open(s.Context(), s.cluster.Driver(), s.config, s.options...)
	require.NoError(s, err)
}

// create makes the table "t".
func (s *scene) create(config embedded.TableConfig) *embedded.Table {
	table, err := s.cluster.CreateTable("t", config)
	require.NoError(s, err)
	return table
}

func (s *scene) killAll() {
	for _, n := range s.cluster.Nodes() {
		n.Kill()
	}
}

func (s *scene) heal() { require.NoError(s, s.cluster.Heal()) }

// keys is how many the records of a scene take turns with.
const keys = 50

// records makes the next n records for the table "t". The value of each is its number.
func (s *scene) records(n int) (records []*sluice.Record) {
	for range n {
		records = append(records, &sluice.Record{Table: "t", Key: fmt.Appendf(nil, "%02d", s.added%keys), Value: strconv.AppendInt(nil, int64(s.added), 10)})
		s.added++
	}
	return records
}

func (s *scene) addNext(n int) {
	s.Helper()
	require.NoError(s, s.Add(s.Context(), s.records(n)...))
}

func (s *scene) flush() {
	s.Helper()
	require.NoError(s, s.Flush(s.within(10*time.Minute)))
}

func (s *scene) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), d)
	s.Cleanup(cancel)
	return ctx
}

func (s *scene) stats() *sluice.SpoolStats { return s.Stats().Spool }

// stored returns the numbers of the records that the table has applied, in the order of each bucket.
func stored(table *embedded.Table) (numbers []int) {
	for entry := range table.Entries() {
		numbers = append(numbers, numberOf(entry.Value))
	}
	return numbers
}

// requireOnceInOrder requires that the table has applied every record once, and those of each key in order.
func (s *scene) requireOnceInOrder(table *embedded.Table) {
	s.Helper()
	numbers, next := stored(table), map[int]int{}
	for _, n := range numbers {
		require.Equal(s, next[n%keys], n/keys, "the place of record %d among those of its key", n)
		next[n%keys]++
	}
	require.Len(s, numbers, s.added)
}

func (s *scene) refusals() (all []Refusal) {
	for r, err := range s.Refusals() {
		require.NoError(s, err)
		all = append(all, r)
	}
	return slices.Clip(all)
}
