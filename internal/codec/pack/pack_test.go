package pack

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

func marshal(v any) ([]byte, error) { return Marshal(v, math.MaxInt) }

func toJSON(v any) ([]byte, error) { return ToJSON(v, math.MaxInt) }

type link struct{ Next *link }

func TestAValueThatPointsToItselfIsAnError(t *testing.T) {
	ring := &link{}
	ring.Next = ring
	_, err := marshal(ring)
	assert.ErrorIs(t, err, errTooDeep)
}

func TestALongValueIsNotTakenForACycle(t *testing.T) {
	want := make([]link, 50_000)
	data, err := marshal(want)
	require.NoError(t, err)
	var got []link
	require.NoError(t, Unmarshal(data, &got))
	assert.Equal(t, want, got)
}

func TestEndlessNestingIsRefused(t *testing.T) {
	assert.ErrorIs(t, Unmarshal(bytes.Repeat([]byte{0x91}, 4<<20), new(any)), errTooDeep)
}

func TestALengthThatTheDataLacksAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, code := range []byte{0xdd, 0xdf, 0xdb, 0xc6, 0xc9} { // array, map, string, bytes and extension
		assert.ErrorIs(t, Unmarshal([]byte{code, 0x10, 0, 0, 0, 0}, new([]link)), io.EOF)
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(256<<10))
}

func TestANumberThatDoesNotFitItsFieldIsAnError(t *testing.T) {
	type Inner struct{ Tiny int8 }
	type row struct {
		Inner
		Small  int8 `msgpack:"Small,alias:old"`
		Signed int64
		Count  uint64
		Ratio  float32
		Sizes  map[uint8][]*int32
	}
	for want, stored := range map[string]map[string]any{
		"field Small: 300 does not fit int8":                    {"Small": 300},
		"field Small: -129 does not fit int8":                   {"old": -129},
		"field Tiny: 128 does not fit int8":                     {"Tiny": 128},
		"field Inner: field Tiny: 128 does not fit int8":        {"Inner": map[string]int{"Tiny": 128}},
		"field Signed: 18446744073709551615 does not fit int64": {"Signed": uint64(math.MaxUint64)},
		"field Count: -1 does not fit uint64":                   {"Count": -1},
		"field Ratio: 16777217 does not fit float32":            {"Ratio": 1<<24 + 1},
		"field Sizes: 256 does not fit uint8":                   {"Sizes": map[int][]int{256: nil}},
		"field Sizes: 3000000000 does not fit int32":            {"Sizes": map[int][]int{1: {3e9}}},
		"field Count: msgpack: invalid code=a1 decoding uint64": {"Small": 1, "Count": "x", "unknown": 1},
	} {
		data, err := marshal(stored)
		require.NoError(t, err)
		assert.EqualError(t, Unmarshal(data, new(row)), want)
	}
	assert.EqualError(t, Unmarshal([]byte{0x91, 0xcc, 200}, new(Inner)), "field Tiny: 200 does not fit int8", "a struct stored as a list")
	assert.EqualError(t, Unmarshal([]byte{0xff}, new(uint)), "-1 does not fit uint")
}

func TestJSONIsReadOnlyIfItsDigitsAndElementsAreKept(t *testing.T) {
	type row struct {
		Ratio  float32
		Total  float64
		Quoted float32 `json:",string"`
		Any    any
		Pair   [2]int
	}
	for stored, want := range map[string]string{
		`{"ratio":0.123456789012}`:         "field Ratio: 0.123456789012 does not fit float32",
		`{"Ratio":1e-50}`:                  "field Ratio: 1e-50 does not fit float32",
		`{"Total":9007199254740993}`:       "field Total: 9007199254740993 does not fit float64",
		`{"Quoted":"16777217"}`:            "field Quoted: 16777217 does not fit float32",
		`{"Any":[{"n":9007199254740993}]}`: "field Any: 9007199254740993 does not fit float64",
		`{"Pair":[1,2,3]}`:                 "field Pair: 3 elements do not fit [2]int",
	} {
		assert.EqualError(t, FromJSON([]byte(stored), new(row)), want)
	}
	var got row
	require.NoError(t, FromJSON([]byte(`{"Ratio":0.100000001,"Total":0.10000000000000001,"Any":-0.0E3,"other":9007199254740993}`), &got))
	assert.Equal(t, row{Ratio: 0.1, Total: 0.1, Any: 0.0}, got, "other writers print more digits than they must")
}

func TestTheDeepestValueThatCanBePutCanBeRead(t *testing.T) {
	for _, codec := range []struct {
		encode func(any) ([]byte, error)
		decode func([]byte, any) error
	}{{marshal, Unmarshal}, {toJSON, FromJSON}} {
		var chain *link
		for range maxDepth {
			chain = &link{chain}
		}
		data, err := codec.encode(chain)
		require.NoError(t, err)
		require.NoError(t, codec.decode(data, new(link)))

		_, err = codec.encode(&link{chain})
		assert.ErrorIs(t, err, errTooDeep)
		assert.EqualError(t, err, strings.Repeat("field Next: ", 8)+errTooDeep.Error())
	}
}

func TestLevelsThatAMarshalerAddsCountToo(t *testing.T) {
	_, err := marshal([]msgpack.RawMessage{append(bytes.Repeat([]byte{0x91}, maxDepth), 0)})
	assert.ErrorIs(t, err, errTooDeep)
	_, err = toJSON([]json.RawMessage{[]byte(strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth))})
	assert.ErrorIs(t, err, errTooDeep)
}

// A selfish value encodes itself, without end.
type selfish struct{}

func (s selfish) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode([]selfish{s}) }

func TestACycleOfPointersOrOfMarshalersIsAnError(t *testing.T) {
	var ring any
	ring = &ring
	for _, v := range []any{ring, selfish{}} {
		_, err := marshal(v)
		assert.ErrorIs(t, err, errTooDeep)
	}
}
