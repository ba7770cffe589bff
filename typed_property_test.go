package sluice_test

import (
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/codec/pack"
	"github.com/sluice/sluice/internal/codec/structs"
)

// A storage takes a struct through a codec or a layout into another. Table is generic, and cannot take a generated type.
type storage func(from, to reflect.Value) error

func through(encode func(any, int) ([]byte, error), decode func([]byte, any) error) storage {
	return func(from, to reflect.Value) error {
		data, err := encode(from.Addr().Interface(), 1<<30)
		if err != nil {
			return err
		}
		return decode(data, to.Addr().Interface())
	}
}

func throughMessagePack(from, to reflect.Value) error {
	if err := pack.Check(from.Type()); err != nil {
		return err
	}
	return through(pack.Marshal, pack.Unmarshal)(from, to)
}

func throughColumns(from, to reflect.Value) error {
	writer, err := structs.PlanOf(from.Type(), structs.Columns)
	if err != nil {
		return err
	}
	fields, err := writer.AppendOthers(nil, from)
	if err != nil {
		return err
	}
	reader, err := structs.PlanOf(to.Type(), structs.Columns)
	if err != nil {
		return err
	}
	return reader.Decode(to, fields)
}

// The flags -rapid.checks and -rapid.seed run more cases, or repeat one.
func TestAGeneratedValueComesBackOrFailsByTheNameOfAField(t *testing.T) {
	for name, store := range map[string]storage{
		"MessagePack": throughMessagePack, "JSON": through(pack.ToJSON, pack.FromJSON), "columns": throughColumns,
	} {
		t.Run(name, func(t *testing.T) {
			cases, whole := 0, 0
			rapid.Check(t, func(t *rapid.T) {
				for range 10 {
					written, read := drawStructs(t, 2)
					put, got := reflect.New(written).Elem(), reflect.New(read).Elem()
					fill(t, put)
					cases++
					if err := store(put, got); err != nil {
						require.Regexp(t, `field (\S*\.)?(F\d|x)\b`, err.Error())
						continue
					}
					whole++
					require.NoError(t, compare(put, got, name == "JSON"), "put %#v, got %#v", put, got)
				}
			})
			require.Greater(t, whole, cases/3, "refusing everything would pass too")
		})
	}
}

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	numberTypes = typesOf(0, int8(0), int16(0), int32(0), int64(0), uint(0), uint16(0), uint32(0), uint64(0), float32(0), 0.0)
	otherTypes  = append(typesOf(false, "", []byte{}, [2]byte{}, time.Time{}, big.Int{}, netip.Addr{}, stamped{}, period{}, struct {
		Origin
		Zone int
	}{}), reflect.TypeFor[any]())
	tags = []string{``, ``, ``, `sluice:",omitempty" json:",omitempty"`, `json:",omitzero"`, `sluice:"-"`, `sluice:"x" json:"x"`, `json:",string"`}
)

// drawStructs returns a type to put and one to get. They differ at most in the types of their numbers.
func drawStructs(t *rapid.T, depth int) (written, read reflect.Type) {
	var writtenFields, readFields []reflect.StructField
	for i := range rapid.IntRange(1, 3).Draw(t, "fields") {
		f := reflect.StructField{Name: fmt.Sprint("F", i), Tag: reflect.StructTag(rapid.SampledFrom(tags).Draw(t, "tag"))}
		if i == 0 && f.Tag == `sluice:"-"` || i < 2 && strings.Contains(string(f.Tag), `"x"`) && depth == 2 {
			f.Tag = "" // a refusal of the outermost struct as a whole names no single field
		}
		g := f
		f.Type, g.Type = drawTypes(t, depth)
		writtenFields, readFields = append(writtenFields, f), append(readFields, g)
	}
	return reflect.StructOf(writtenFields), reflect.StructOf(readFields)
}

func drawTypes(t *rapid.T, depth int) (written, read reflect.Type) {
	kind := rapid.IntRange(0, 2+5*min(depth, 1)).Draw(t, "kind")
	switch kind {
	case 0, 1:
		written = rapid.SampledFrom(numberTypes).Draw(t, "number")
		if kind == 0 {
			return written, written
		}
		return written, rapid.SampledFrom(numberTypes).Draw(t, "other number")
	case 2:
		written = rapid.SampledFrom(otherTypes).Draw(t, "type")
		return written, written
	case 3:
		return drawStructs(t, depth-1)
	}
	key := rapid.SampledFrom(typesOf("", int8(0), uint64(0))).Draw(t, "key")
	wrap := []func(reflect.Type) reflect.Type{
		reflect.PointerTo, reflect.SliceOf,
		func(t reflect.Type) reflect.Type { return reflect.ArrayOf(2, t) },
		func(t reflect.Type) reflect.Type { return reflect.MapOf(key, t) },
	}[kind-4]
	written, read = drawTypes(t, depth-1)
	return wrap(written), wrap(read)
}

// fill gives the zero value v a generated one. Numbers are near the powers of two, where types end.
func fill(t *rapid.T, v reflect.Value) {
	n := int64(1)<<rapid.IntRange(0, 64).Draw(t, "bit")*rapid.SampledFrom([]int64{1, -1}).Draw(t, "sign") + rapid.Int64Range(-1, 1).Draw(t, "offset")
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = time.Unix(n%(1<<36), n%1e9).In(time.FixedZone("", rapid.SampledFrom([]int{0, 3600, 1172}).Draw(t, "zone")))
		return
	case *big.Int:
		target.SetInt64(n)
		return
	case *netip.Addr:
		*target = netip.AddrFrom4([4]byte{127, 0, 0, byte(n)})
		return
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{float64(n), 0.1, math.NaN(), math.Inf(1)})).Draw(t, "float"))
	case kind == reflect.Bool:
		v.SetBool(n > 0)
	case kind == reflect.String:
		v.SetString(rapid.SampledFrom([]string{"", "a", "é<\x00", "\u2028", "\xff"}).Draw(t, "text"))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	case kind == reflect.Array:
		for _, item := range v.Seq2() {
			fill(t, item)
		}
	case rapid.IntRange(0, 3).Draw(t, "nil") == 3:
	case kind == reflect.Pointer:
		v.Set(filled(t, v.Type().Elem()).Addr())
	case kind == reflect.Interface:
		v.Set(filled(t, rapid.SampledFrom(typesOf("", true, int32(0), uint64(0), 0.0, []int64{})).Draw(t, "held")))
	case kind == reflect.Slice:
		v.Set(reflect.Append(v, filled(t, v.Type().Elem()), filled(t, v.Type().Elem())))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			v.SetMapIndex(filled(t, v.Type().Key()), filled(t, v.Type().Elem()))
		}
	}
}

func filled(t *rapid.T, typ reflect.Type) reflect.Value {
	v := reflect.New(typ).Elem()
	fill(t, v)
	return v
}

// compare says where got differs from put, apart from what the manual allows: nil for
// what is zero or empty, a time's zone, and another type of number in an interface.
func compare(put, got reflect.Value, decimal bool) error {
	put, got = behind(put), behind(got)
	differ := fmt.Errorf("%v came back as %v", put, got)
	switch {
	case !put.IsValid() || !got.IsValid():
		if isNothing(put) && isNothing(got) {
			return nil
		}
		return differ
	case put.CanInt() || put.CanUint() || put.CanFloat():
		if numberOf(put, false, 0) == numberOf(got, false, 0) {
			return nil
		}
		// JSON holds a number's shortest digits, which a float has kept if it prints as them.
		digits := numberOf(put, true, -1)
		mantissa, _, _ := strings.Cut(strings.TrimPrefix(digits, "-"), "e")
		if decimal && (digits == numberOf(got, true, -1) || digits == numberOf(got, true, max(0, len(mantissa)-2))) {
			return nil
		}
		return differ
	}
	var same bool
	switch want := put.Interface().(type) {
	case time.Time:
		same = want.Equal(got.Interface().(time.Time))
	case big.Int:
		same = want.Cmp(new(got.Interface().(big.Int))) == 0
	case netip.Addr, string, bool:
		same = put.Equal(got)
	default:
		return compareParts(put, got, decimal)
	}
	if !same {
		return differ
	}
	return nil
}

func compareParts(put, got reflect.Value, decimal bool) (err error) {
	if put.Kind() == reflect.Struct {
		for i := 0; i < put.NumField() && err == nil; i++ {
			if put.Type().Field(i).Tag != `sluice:"-"` {
				err = compare(put.Field(i), got.Field(i), decimal)
			} else if !got.Field(i).IsZero() {
				err = fmt.Errorf("%v was stored", got.Field(i))
			}
		}
		return err
	}
	if put.Len() != got.Len() {
		return fmt.Errorf("%d elements came back as %d", put.Len(), got.Len())
	}
	for key, item := range put.Seq2() {
		if put.Kind() == reflect.Map {
			err = compare(item, got.MapIndex(key), decimal)
		} else {
			err = compare(item, got.Index(int(key.Int())), decimal)
		}
		if err != nil {
			break
		}
	}
	return err
}

func behind(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

func isNothing(v reflect.Value) bool {
	return !v.IsValid() || v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

// numberOf prints a number exactly or, if it is to be rounded, with that many digits after the first; -1 gives the fewest that tell it apart.
func numberOf(v reflect.Value, rounded bool, digits int) string {
	n := new(big.Float).SetPrec(128)
	switch {
	case v.CanInt():
		n.SetInt64(v.Int())
	case v.CanUint():
		n.SetUint64(v.Uint())
	case rounded || math.IsNaN(v.Float()):
		return strconv.FormatFloat(v.Float(), 'e', digits, v.Type().Bits())
	case v.Float() != 0:
		n.SetFloat64(v.Float())
	}
	if rounded {
		return n.Text('e', digits)
	}
	return n.Text('p', 0)
}
