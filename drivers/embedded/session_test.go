package embedded

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	m "github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

// serveBodies has a new cluster carry out requests. Its bucket 2 is hashed, and its bucket 4 is ranged.
func serveBodies(t testing.TB, bodies ...[]byte) (stored int64) {
	c, err := Start(ClusterConfig{InMemory: true, AutoCreate: &TableConfig{}})
	require.NoError(t, err)
	defer c.Close()
	hashed, err := c.CreateTable("hashed", TableConfig{})
	require.NoError(t, err)
	ranged, err := c.CreateTable("ranged", TableConfig{SplitKeys: keys("m")})
	require.NoError(t, err)
	var frames []byte
	for _, body := range bodies {
		frames = append(frames, framed(body)...)
	}
	c.locked(func() { c.Node(0).serve(recording{bytes.NewReader(frames)}) })
	c.goroutines.Wait()
	for _, table := range []*Table{hashed, ranged} {
		for range table.Entries() {
			stored++
		}
	}
	require.Equal(t, hashed.Counters().Stored+ranged.Counters().Stored, stored)
	return stored
}

func FuzzRequestsAreCarriedOutOrRefused(f *testing.F) {
	request := func(bucket bucketID, records ...*m.Record) []byte {
		c := playing(nil)
		batch := &driver.Batch{Handle: bucket, Records: records, Stamps: make([]int64, len(records)), Identity: driver.Identity{Valid: true}}
		require.NoError(f, (&drivertest.Conn{Conn: c}).Send(&driver.Request{Batches: []*driver.Batch{batch}}))
		return append(c.out.Body(), batch.Data...)
	}
	for _, bucket := range []bucketID{2, 4} {
		write := request(bucket, put("k", everyKind()...), op(m.Delete, "j"))
		require.EqualValues(f, 2, serveBodies(f, write), "a seed must get to the end")
		f.Add(write, request(bucket, op(m.Get, "k"), op(m.Get, "k", m.Column("c"))))
		f.Add(write, request(bucket, op(m.Increment, "k", m.Int64("f", 1))))
	}
	lookup := wire.NewWriter()
	lookup.Kind(wire.Lookup)
	lookup.Count(2)
	lookup.Query(wire.Query{Table: "ranged", Key: []byte("z")})
	lookup.Query(wire.Query{Table: "new", Writing: true})
	f.Add(lookup.Body(), []byte{byte(wire.Probe), 1, 0})
	f.Fuzz(func(t *testing.T, first, second []byte) { serveBodies(t, first, second) })
}
