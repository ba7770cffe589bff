package hbase

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

func TestABadRecordIsRefusedWithItsCause(t *testing.T) {
	with := func(op messages.Op, fields ...messages.Field) messages.Record {
		return messages.Record{Op: op, Key: []byte("row"), Fields: fields}
	}
	for cause, r := range map[string]messages.Record{
		"cannot be empty":              {Key: []byte{}, Value: []byte("v")},
		"the limit is 32767":           {Key: make([]byte, 1<<15), Value: []byte("v")},
		"before 1970":                  {Key: []byte("row"), Value: []byte("v"), Timestamp: time.UnixMilli(-1)},
		"and no Value":                 {Op: messages.Increment, Key: []byte("row"), Value: []byte("v")},
		"nothing to put":               with(messages.Put, TTL(time.Hour)),
		"no value to put":              with(messages.Put, messages.Column("c")),
		"no value to append":           with(messages.Append, Family("d")),
		"cannot hold a null":           with(messages.Append, messages.Null("c")),
		"cannot hold a list":           with(messages.Put, messages.List("c")),
		"an integer, not a string":     with(messages.Increment, messages.String("c", "1")),
		"names of columns, not a bool": with(messages.Delete, messages.Bool("c", true)),
		`":q": a family has 1 to 127`:  with(messages.Get, messages.Column(":q")),
		"127 bytes and no colon":       with(messages.Get, Family(strings.Repeat("f", 128))),
		"a delete takes no ttl":        with(messages.Delete, TTL(time.Hour)),
		"at least 1ms":                 with(messages.Put, TTL(0)),
		`"d:v" twice`:                  {Key: []byte("row"), Value: []byte("v"), Fields: []messages.Field{messages.Null("v")}},
		`"d:n" twice`:                  with(messages.Increment, messages.Int8("n", 1), messages.Int8("e:n", 1), messages.Int8("d:n", 1)),
		`"t": the time does not fit`:   with(messages.Put, messages.Time("t", time.Unix(1<<60, 0))),
		"timestamp: the time does not": {Key: []byte("row"), Value: []byte("v"), Timestamp: time.Unix(1<<60, 0)},
		"a durability is":              with(messages.Put, Durability(5).Field()),
	} {
		_, _, err := (&table{defaults}).Route(&r)
		require.ErrorContains(t, err, cause)
	}
}

func TestABadConfigIsRefusedByName(t *testing.T) {
	seeds := []string{"127.0.0.1:1"}
	for name, config := range map[string]Config{
		"Seeds is empty":      {},
		"Seeds[0]":            {Seeds: []string{"hbase://user:secret@host"}},
		"ZooKeeper[0]":        {ZooKeeper: []string{"host"}},
		"both set":            {Seeds: seeds, ZooKeeper: seeds},
		"ZooKeeperParent":     {ZooKeeper: seeds, ZooKeeperParent: "hbase"},
		"Family":              {Seeds: seeds, Family: "a:b"},
		"Durability":          {Seeds: seeds, Durability: 9},
		"TTL":                 {Seeds: seeds, TTL: -1},
		"Keytab or a Cache":   {Seeds: seeds, Kerberos: &Kerberos{}},
		"Kerberos.Protection": {Seeds: seeds, Kerberos: &Kerberos{Keytab: "k", Protection: 3}},
	} {
		_, err := New(config).Open(t.Context(), driver.Settings{})
		require.ErrorContains(t, err, name)
		require.NotContains(t, err.Error(), "secret")
		require.True(t, driver.IsPermanent(err))
	}
}

func TestAnAcceptedRecordEncodesToWholeCellsWithinItsSize(t *testing.T) {
	field := rapid.Custom(func(t *rapid.T) messages.Field {
		name, n := rapid.StringMatching(`([a-c]{1,127}:)?[a-z]{0,200}`).Draw(t, "name"), rapid.Int64().Draw(t, "number")
		return rapid.SampledFrom([]messages.Field{
			messages.Column(name), messages.Null(name), messages.Bool(name, n > 0), messages.Int8(name, int8(n)), messages.Int32(name, int32(n)),
			messages.Float32(name, 1), messages.String(name, name), messages.Decimal(name, big.NewInt(n), 2), Family("f"), TTL(time.Hour), SkipWAL.Field(),
		}).Draw(t, "field")
	})
	rapid.Check(t, func(t *rapid.T) {
		r := &messages.Record{Op: messages.Op(rapid.IntRange(0, 4).Draw(t, "op")), Key: make([]byte, rapid.IntRange(1, 20_000).Draw(t, "key"))}
		if r.Op == messages.Put || r.Op == messages.Append {
			r.Value = []byte("value")
		}
		for _, f := range rapid.SliceOfN(field, 0, 8).Draw(t, "fields") {
			r.Fields = append(r.Fields, f)
			if _, _, err := (&table{defaults}).Route(r); err != nil {
				r.Fields = r.Fields[:len(r.Fields)-1]
			}
		}
		if r.Op == messages.Increment {
			r.Fields = append(r.Fields, messages.Int64("N", 1))
		}
		route, _, err := (&table{defaults}).Route(r)
		require.NoError(t, err)
		require.Equal(t, r.Op == messages.Increment || r.Op == messages.Append, route.Once)

		empty, batch := len(encoded(t, defaults).Extra), encoded(t, defaults, r)
		require.LessOrEqual(t, len(batch.Extra)+len(batch.Data)-empty, route.Size)
		var d hbasewire.Decoder
		for block := hbasewire.Block(batch.Data); len(block) > 0; {
			c, _ := d.Cell(&block)
			require.NoError(t, d.Err)
			require.Equal(t, r.Key, c.Row)
		}
	})
}

func TestTheServerStampsAWriteThatHasNoTimestamp(t *testing.T) {
	stamped := &messages.Record{Key: []byte("a"), Value: []byte{}, Timestamp: time.UnixMilli(5)}
	block := hbasewire.Block(encoded(t, defaults, stamped, &messages.Record{Key: []byte("b"), Value: []byte{}}).Data)
	cells := new(hbasewire.Decoder).AppendCells(nil, &block, 2)
	require.Equal(t, []int64{5, hbasewire.ServerTime}, []int64{cells[0].Timestamp, cells[1].Timestamp})
}

func TestAllSpellingsOfATableHaveOneName(t *testing.T) {
	for spelling, name := range map[string]string{
		"t": "t", "default:t": "t", "shop:t": "shop:t", "defaults:t": "defaults:t", "default:shop:t": "default:shop:t", "default:": "default:",
	} {
		require.Equal(t, name, new(cluster).TableName(spelling))
	}
}

func TestARecordsDurabilityOverridesTheConfigs(t *testing.T) {
	for want, fields := range map[uint64][]messages.Field{2: nil, 4: {FsyncWAL.Field()}} {
		config := Config{Durability: AsyncWAL}.withDefaults().writeDefaults()
		batch := encoded(t, config, &messages.Record{Op: messages.Delete, Key: []byte("a"), Fields: fields})
		f := new(hbasewire.Decoder).Open(batch.Extra).Get(1).Get(3).Get(2).Get(6) // the region's action's mutation's durability
		require.Equal(t, want, f.Uint())
	}
}

// putCycle routes, encodes and acknowledges a batch of puts.
func putCycle(tb testing.TB, count int) func() {
	var records []*messages.Record
	var acks []message
	for i := range count {
		records = append(records, &messages.Record{Key: fmt.Appendf(nil, "%08d", i), Value: make([]byte, 100), Fields: []messages.Field{messages.Int64("e:n", 1)}})
		acks = append(acks, succeeded(uint64(i), 0))
	}
	t, e, d := &table{defaults}, newConn(nil, defaults, 0), newDecoder(defaults.value)
	req, reply := requestOf(records...), hbasewire.Reply{Body: regionResult(acks...)}
	var resp driver.Response
	return func() {
		for _, r := range records {
			if _, _, err := t.Route(r); err != nil {
				tb.Fatal(err)
			}
		}
		if err := drivertest.Encode(e, req.Batches...); err != nil {
			tb.Fatal(err)
		}
		resp.Verdicts = resp.Verdicts[:0]
		if err := d.decode(reply, req.Batches, &resp); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestPutsAllocateNothingPerRecord(t *testing.T) {
	require.LessOrEqual(t, testing.AllocsPerRun(10, putCycle(t, 1000)), 1.0, "for the batch")
}

func BenchmarkAThousandPuts(b *testing.B) {
	cycle := putCycle(b, 1000)
	b.ReportAllocs()
	for b.Loop() {
		cycle()
	}
}
