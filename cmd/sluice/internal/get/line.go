package get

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
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
)

// A value is whatever encoding/json can print.
type value = any

type line struct {
	Key    value            `json:"key"`
	Found  *bool            `json:"found,omitempty"`
	Value  value            `json:"value,omitempty"`
	Fields map[string]value `json:"fields,omitempty"`
	Error  string           `json:"error,omitempty"`
}

func lineOf(key string, result sluice.Result) line {
	if result.Err != nil {
		return line{Key: textOf(key), Error: brief.Error(result.Err)}
	}
	l := line{Key: textOf(key), Found: &result.Found, Fields: objectOf(result.Fields)}
	if result.Value != nil {
		l.Value = textOf(string(result.Value))
	}
	return l
}

// textOf keeps bytes that a JSON string cannot hold.
func textOf(data string) value {
	if utf8.ValidString(data) {
		return data
	}
	return map[string]string{"hex": hex.EncodeToString([]byte(data))}
}

func objectOf(fields []sluice.Field) map[string]value {
	object := make(map[string]value, len(fields))
	for _, f := range fields {
		name := f.Name
		if !utf8.ValidString(name) { // JSON would make all such names alike
			name = strconv.QuoteToASCII(name)
		}
		object[name] = valueOf(f)
	}
	return object
}

func valueOf(f sluice.Field) value {
	switch f.Kind() {
	case sluice.KindString, sluice.KindBytes:
		return textOf(f.Text())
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
		return slices.AppendSeq([][]value{}, slices.Chunk(listOf(f.Items()), 2)) // pairs, since a key may be of any type
	case sluice.KindRow:
		return objectOf(f.Items())
	default:
		return nil
	}
}

func listOf(fields []sluice.Field) []value {
	list := make([]value, len(fields))
	for i, f := range fields {
		list[i] = valueOf(f)
	}
	return list
}

func floatOf(f sluice.Field) value {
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
