// Package jsonvalue turns the bytes and fields of records into values that encoding/json prints exactly.
package jsonvalue

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice"
)

// A Value is whatever encoding/json can print.
type Value = any

// Text keeps bytes that a JSON string cannot hold.
func Text(data string) Value {
	if utf8.ValidString(data) {
		return data
	}
	return map[string]string{"hex": hex.EncodeToString([]byte(data))}
}

// Object returns the fields by name.
func Object(fields []sluice.Field) map[string]Value {
	object := make(map[string]Value, len(fields))
	for _, f := range fields {
		name := f.Name
		if !utf8.ValidString(name) { // JSON would make all such names alike
			name = strconv.QuoteToASCII(name)
		}
		object[name] = Of(f)
	}
	return object
}

// Of returns what a field holds.
func Of(f sluice.Field) Value {
	switch f.Kind() {
	case sluice.KindString, sluice.KindBytes:
		return Text(f.Text())
	case sluice.KindBool:
		return f.Bool()
	case sluice.KindInt8, sluice.KindInt16, sluice.KindInt32, sluice.KindInt64:
		return f.Int()
	case sluice.KindFloat32, sluice.KindFloat64:
		return floatOf(f)
	case sluice.KindTime:
		return f.Time().Format(time.RFC3339Nano)
	case sluice.KindDuration:
		return f.Duration().String()
	case sluice.KindDecimal:
		return decimalOf(f.Decimal())
	case sluice.KindList:
		return listOf(f.Items())
	case sluice.KindMap:
		return slices.AppendSeq([][]Value{}, slices.Chunk(listOf(f.Items()), 2)) // pairs, since a key may be of any type
	case sluice.KindRow:
		return Object(f.Items())
	default:
		return nil
	}
}

func listOf(fields []sluice.Field) []Value {
	list := make([]Value, len(fields))
	for i, f := range fields {
		list[i] = Of(f)
	}
	return list
}

func floatOf(f sluice.Field) Value {
	switch v := f.Float(); {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return fmt.Sprint(v)
	case f.Kind() == sluice.KindFloat32:
		return float32(v)
	default:
		return v
	}
}

func decimalOf(unscaled *big.Int, scale int32) json.Number {
	scientific := fmt.Sprintf("%ve%d", unscaled, -int64(scale))
	if exact, ok := new(big.Rat).SetString(scientific); ok {
		return json.Number(exact.FloatString(int(scale)))
	}
	return json.Number(scientific)
}
