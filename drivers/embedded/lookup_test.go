package embedded

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	m "github.com/sluice/sluice/messages"
)

func TestSlowLookupsQueueAndReturnFewRanges(t *testing.T) {
	inBubble(t, TableConfig{SplitKeys: keys("b", "c", "d")}, func(r *rig) {
		r.cluster.SetLookups(Lookups{Delay: time.Second, Concurrency: 2, MaxRanges: 2})
		start, answers := time.Now(), make([]driver.Located, 4)
		var lookups sync.WaitGroup
		for i := range answers {
			lookups.Go(func() { answers[i] = r.locate("cc") })
		}
		lookups.Wait()
		require.Equal(r, 2*time.Second, time.Since(start))
		got := answers[3].Locations
		require.Len(r, got, 2)
		require.Equal(r, keys("b", "d"), [][]byte{got[0].Start, got[1].End})

		r.cluster.SetLookups(Lookups{Refuse: true})
		err := r.locate("").Err
		require.Error(r, err)
		require.False(r, driver.IsPermanent(err))
	})
}

func TestLookupsAvoidMutedAndSilentNodes(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		r.mutes["0"], r.mutes["1"] = time.Minute, time.Second
		require.Equal(r, &driver.MutedError{Wait: time.Second}, r.locate("").Err)
		clear(r.mutes)
		r.node.Freeze(true)
		time.Sleep(time.Second)
		start := time.Now()
		require.NoError(r, r.remote.Locate(r.Context(), []driver.Query{{Table: "t", Key: []byte("new")}})[0].Err)
		require.Equal(r, 2*time.Second, time.Since(start))
	})
}

func TestALookupThatIsRepeatedGoesToAnotherNode(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		require.NoError(r, r.locate("").Err) // the rig has made the first
		for _, node := range r.cluster.Nodes() {
			require.EqualValues(r, 1, node.Counters().Lookups)
		}
	})
}

func TestLookupsFollowGrownDroppedAndRecreatedTables(t *testing.T) {
	inBubble(t, TableConfig{SpaceField: "day"}, func(r *rig) {
		_, path, err := r.next.Table.Route(put("k", m.String("day", "monday")))
		require.NoError(r, err)
		require.Equal(r, "monday", path.Space)
		require.NoError(r, r.table.AddBuckets(99_999))
		both := r.remote.Locate(r.Context(), []driver.Query{{Table: "t", Known: r.next.Table, Space: "monday"}, {Table: "t"}})
		require.Len(r, both[0].Locations, 100_000)
		require.Same(r, r.next.Table, both[0].Table)
		require.ErrorContains(r, both[1].Err, "answer is full")

		r.table.Drop()
		require.ErrorIs(r, r.locate("").Err, m.ErrNoSuchTable)
		_, err = r.cluster.CreateTable("t", TableConfig{})
		require.NoError(r, err)
		require.Equal(r, driver.NotHere, r.do(put("k")).Evidence)
		require.NotEqual(r, both[0].Locations[0].ID, r.locate("").Locations[0].ID)
	})
}

func TestOnlyAWriteCreatesATable(t *testing.T) {
	c, err := Start(ClusterConfig{AutoCreate: &TableConfig{Buckets: 3}})
	require.NoError(t, err)
	defer c.Close()
	remote, err := New(Config{Seeds: []string{" " + c.Seeds()[0] + " "}}).Open(t.Context(), driver.Settings{Mutes: fixedMutes{}})
	require.NoError(t, err)
	defer remote.Close()
	answers := remote.Locate(t.Context(), []driver.Query{{Table: "read"}, {Table: "written", Writing: true}})
	require.ErrorIs(t, answers[0].Err, m.ErrNoSuchTable)
	require.Len(t, answers[1].Locations, 3)
}

func TestABadConfigIsNamed(t *testing.T) {
	for _, seeds := range [][]string{nil, {"no port"}} {
		_, err := New(Config{Seeds: seeds}).Open(t.Context(), driver.Settings{})
		require.ErrorContains(t, err, "Config.Seeds")
		require.True(t, driver.IsPermanent(err))
	}
	for field, config := range map[string]ClusterConfig{
		"Nodes":     {Nodes: -1},
		"Listen":    {Listen: "no port"},
		"Buckets":   {AutoCreate: &TableConfig{Buckets: -1}},
		"SplitKeys": {AutoCreate: &TableConfig{SplitKeys: keys("b", "a")}},
	} {
		_, err := Start(config)
		require.ErrorContains(t, err, field)
	}
}
