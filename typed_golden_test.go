package sluice_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// Users' tables hold these bytes. A change that breaks a test here breaks their data.

type Origin struct {
	Zone uint8 `sluice:"z"`
}

type golden struct {
	ID int32 `sluice:"id,key"`
	Origin
	Name    string    `sluice:"ignored" msgpack:"n"`
	Big     int64     `sluice:"b"`
	Ratio   float64   `sluice:"r"`
	Raw     []byte    `sluice:"raw"`
	At      time.Time `sluice:"at"`
	Next    *bool
	Absent  string `sluice:"a,omitempty"`
	Secret  string `sluice:"-" json:"-"`
	private int
}

var goldenValue = golden{ID: -2, Origin: Origin{7}, Name: "é", Big: 300, Ratio: 1.5, Raw: []byte{1}, At: time.Unix(1<<30, 0).UTC(), Secret: "s", private: 1}

func fromHex(t *testing.T, parts ...string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(strings.Join(parts, ""), " ", ""))
	require.NoError(t, err)
	return data
}

func recordOf[T any](t *testing.T, config sluice.TableConfig[T], op sluice.Op, v T) *sluice.Record {
	r, err := tableOf(t, new(sluice.Client), config).Record(op, v)
	require.NoError(t, err)
	return r
}

func TestMessagePackKeepsItsStoredForm(t *testing.T) {
	stored := fromHex(t, "88",
		"a2 6964 fe", "a1 7a 07", "a1 6e a2c3a9", "a1 62 cd012c", "a1 72 cb3ff8000000000000",
		"a3 726177 c40101", "a2 6174 d6ff40000000", "a4 4e657874 c0")
	want := &sluice.Record{Table: "t", Key: fromHex(t, "fffffffe"), Value: stored}
	assert.Equal(t, want, recordOf(t, sluice.TableConfig[golden]{}, sluice.Put, goldenValue))

	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		require.NoError(t, c.DoOne(t.Context(), want).Err)
		got := tableOf(t, c, sluice.TableConfig[golden]{}).DoOne(t.Context(), sluice.Get, golden{ID: -2}).Value
		got.At, got.Secret, got.private = got.At.UTC(), "s", 1
		assert.Equal(t, goldenValue, got)
	})
}

func TestJSONKeepsItsStoredForm(t *testing.T) {
	assert.Equal(t, `{"ID":-2,"Zone":7,"Name":"é","Big":300,"Ratio":1.5,"Raw":"AQ==","At":"2004-01-10T13:37:04Z","Next":null,"Absent":""}`,
		string(recordOf(t, sluice.TableConfig[golden]{Codec: sluice.JSON[golden]()}, sluice.Put, goldenValue).Value))
}

func TestCellsAndColumnsKeepTheirNamesAndKinds(t *testing.T) {
	id := sluice.Int32("id", -2)
	others := []sluice.Field{
		sluice.Int16("z", 7), sluice.String("ignored", "é"), sluice.Int64("b", 300), sluice.Float64("r", 1.5),
		sluice.Bytes("raw", []byte{1}), sluice.Time("at", goldenValue.At), sluice.Null("Next"),
	}
	cells, columns := sluice.TableConfig[golden]{Layout: sluice.AsCells}, sluice.TableConfig[golden]{Layout: sluice.AsColumns}
	assert.Equal(t, &sluice.Record{Table: "t", Key: fromHex(t, "fffffffe"), Fields: others}, recordOf(t, cells, sluice.Put, goldenValue))
	assert.Equal(t, &sluice.Record{Table: "t", Fields: append([]sluice.Field{id}, others...)}, recordOf(t, columns, sluice.Put, goldenValue))
	assert.Equal(t, []sluice.Field{id}, recordOf(t, columns, sluice.Delete, goldenValue).Fields)
	assert.Equal(t, []sluice.Field{id, sluice.Column("z")}, recordOf(t, columns, sluice.Get, goldenValue).Fields[:2])
}

type keyed[K any] struct {
	Key K `sluice:",key"`
}

func keyOf[K any](t *testing.T, key K) []byte {
	return recordOf(t, sluice.TableConfig[keyed[K]]{}, sluice.Get, keyed[K]{key}).Key
}

func TestKeysKeepTheirStoredForm(t *testing.T) {
	assert.Equal(t, fromHex(t, "c3a9"), keyOf(t, "é"))
	assert.Equal(t, fromHex(t, "0102"), keyOf(t, [2]byte{1, 2}))
	assert.Equal(t, fromHex(t, "ff"), keyOf(t, int8(-1)))
	assert.Equal(t, fromHex(t, "0102"), keyOf(t, int16(258)))
	assert.Equal(t, fromHex(t, "0000000000000102"), keyOf(t, 258))
	assert.Equal(t, fromHex(t, "00000000ffffffff"), keyOf(t, uint32(1<<32-1)))
	assert.Equal(t, []byte{}, keyOf(t, ""), "an empty key is hashed, not keyless")
	assert.Equal(t, []byte{}, keyOf(t, []byte(nil)))
}
