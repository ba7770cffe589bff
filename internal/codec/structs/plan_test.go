package structs_test

import (
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/codec/structs"
	"github.com/sluice/sluice/messages"
)

func decode[T any](t *testing.T, use structs.Use, fields ...messages.Field) (v T, err error) {
	plan, err := structs.PlanOf(reflect.TypeFor[T](), use)
	require.NoError(t, err)
	err = plan.Decode(reflect.ValueOf(&v).Elem(), fields)
	return v, err
}

func encode[T any](t *testing.T, v T) ([]messages.Field, error) {
	plan, err := structs.PlanOf(reflect.TypeFor[T](), structs.Columns)
	require.NoError(t, err)
	return plan.AppendOthers(nil, reflect.ValueOf(&v).Elem())
}

func TestCellsAreReadInTheFormsOfJavasBytes(t *testing.T) {
	type row struct {
		Bool   bool
		Byte   int8
		Short  int16
		Int    *int32
		Long   int `sluice:"e:Int"`
		Float  float32
		Double float64
		Text   string
		At     time.Time
		Took   time.Duration
	}
	var cells []messages.Field
	for name, raw := range map[string]string{
		"Bool": "\xff", "Byte": "\x80", "d:Short": "\xff\xfe", "d:Int": "\x00\x01\x00\x00", "e:Int": "\x80\x00\x00\x00\x00\x00\x00\x00",
		"Float": "\xbf\xc0\x00\x00", "Double": "\x3f\xf8\x00\x00\x00\x00\x00\x00", "Text": "\xc3\xa9", "unasked": "x",
		"At": "\x00\x00\x00\x00\x00\x00\x03\xe9", "Took": "\x00\x00\x00\x00\x00\x00\x03\xe8",
	} {
		cells = append(cells, messages.Bytes(name, []byte(raw)))
	}
	got, err := decode[row](t, structs.Cells, cells...)
	require.NoError(t, err)
	assert.Equal(t, row{true, -128, -2, new(int32(65536)), math.MinInt64, -1.5, 1.5, "é", time.Unix(1, 1e6).UTC(), time.Second}, got)
}

func TestNestedColumnsComeBackAsTheyWent(t *testing.T) {
	type point struct {
		X uint16 `sluice:"x,key"`
		Y *int8
	}
	type row struct {
		Path   []point
		Hashes map[string][2]byte
		Price  messages.Field `sluice:"price"`
	}
	want := row{[]point{{X: 65535}, {Y: new(int8(-1))}}, map[string][2]byte{"a": {1, 2}}, messages.Decimal("price", big.NewInt(-1999), 2)}
	fields, err := encode(t, want)
	require.NoError(t, err)
	assert.Equal(t, messages.Row("", messages.Int32("x", 65535), messages.Null("Y")), fields[0].Items()[0])
	got, err := decode[row](t, structs.Columns, fields...)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestWhatDoesNotFitIsAnErrorAndNeverAnotherValue(t *testing.T) {
	type row struct {
		Small int8
		Count uint64
		Ratio float32
		Hash  [2]byte
	}
	for want, stored := range map[string]messages.Field{
		"field Small: 128 does not fit int8":                   messages.Int64("Small", 128),
		"field Small: a stored string does not go into int8":   messages.String("Small", "1"),
		"field Count: -1 does not fit uint64":                  messages.Int8("Count", -1),
		"field Count: the cell has 4 bytes, and int64 takes 8": messages.Bytes("Count", []byte("1234")),
		"field Ratio: 1e+100 does not fit float32":             messages.Float64("Ratio", 1e100),
		"field Ratio: 0.1 does not fit float32":                messages.Float64("Ratio", 0.1),
		"field Hash: 1 bytes do not fit [2]uint8":              messages.Bytes("Hash", []byte{1}),
	} {
		_, err := decode[row](t, structs.Cells, stored)
		assert.EqualError(t, err, want)
	}
	_, err := decode[row](t, structs.Columns, messages.Bytes("Small", []byte{1}))
	assert.EqualError(t, err, "field Small: a stored bytes does not go into int8")
	twice := messages.Map("M", messages.Int8("", 1), messages.Null(""), messages.Int64("", 1), messages.Null(""))
	_, err = decode[struct{ M map[int]bool }](t, structs.Columns, twice)
	assert.EqualError(t, err, "field M: two stored keys are one in map[int]bool")
	_, err = encode(t, row{Count: math.MaxUint64})
	assert.EqualError(t, err, "field Count: 18446744073709551615 does not fit int64")
}

type tree struct{ Children []tree }

func TestABadStructIsRefusedByTheNameOfItsField(t *testing.T) {
	for want, v := range map[string]any{
		"field Children: field Children: []structs_test.tree contains itself": tree{},
		"field N: big.Int has no exported field to store":                     struct{ N *big.Int }{},
		"field V: a column cannot hold interface {}":                          struct{ V any }{},
		"field tree: an embedded pointer needs a tag":                         struct{ *tree }{},
		`fields A and B are both named "x"`: struct {
			A, B int `sluice:"x"`
		}{},
		`field A: the tag has option "kye"; there are only key and omitempty`: struct {
			A int `sluice:",kye"`
		}{},
		"field A: a key cannot be omitempty": struct {
			A int `sluice:",key,omitempty"`
		}{},
		"field A: a key cannot be a pointer": struct {
			A *int `sluice:",key"`
		}{},
		"field a: it has a tag, but is not exported": struct {
			a int `sluice:"a"`
		}{},
	} {
		_, err := structs.PlanOf(reflect.TypeOf(v), structs.Columns)
		assert.EqualError(t, err, want)
	}
	_, err := structs.PlanOf(reflect.TypeFor[tree](), structs.Cells)
	assert.EqualError(t, err, "field Children: a cell cannot hold []structs_test.tree")
}

func TestATypeIsPlannedOnce(t *testing.T) {
	first, err := structs.PlanOf(reflect.TypeFor[*tree](), structs.KeyOnly)
	require.NoError(t, err)
	second, _ := structs.PlanOf(reflect.TypeFor[*tree](), structs.KeyOnly)
	assert.Same(t, first, second)
}

func TestAColumnWithAColonDoesNotFillAnother(t *testing.T) {
	got, err := decode[struct{ N int }](t, structs.Columns, messages.Int64("N", 1), messages.Int64("old:N", 2))
	require.NoError(t, err)
	assert.Equal(t, 1, got.N)
}
