package flussrow

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/sluice/sluice/messages"
)

var le = binary.LittleEndian

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// integer returns the number that rows hold for a value: a float's bits, a date's
// days, a time's milliseconds, or a narrow decimal without its point.
func (t *Type) integer(v Value) int64 {
	switch t.Kind {
	case Boolean:
		if v.Bool() {
			return 1
		}
		return 0
	case Float:
		return int64(math.Float32bits(float32(v.Float())))
	case Double:
		return int64(math.Float64bits(v.Float()))
	case Decimal:
		n, _ := t.unscaled(v)
		return int64(n.low)
	case Date:
		return v.Time().Unix() / int64(day/time.Second)
	case Time:
		return v.Duration().Truncate(t.resolution()).Milliseconds()
	case Timestamp, TimestampLTZ:
		return t.instant(v).UnixMilli()
	default:
		return v.Int()
	}
}

// field is the reverse of integer. nanos are those of a wide timestamp within its millisecond.
func (t *Type) field(name string, n, nanos int64) messages.Field {
	switch t.Kind {
	case Boolean:
		return messages.Bool(name, n != 0)
	case TinyInt:
		return messages.Int8(name, int8(n))
	case SmallInt:
		return messages.Int16(name, int16(n))
	case Integer:
		return messages.Int32(name, int32(n))
	case Float:
		return messages.Float32(name, math.Float32frombits(uint32(n)))
	case Double:
		return messages.Float64(name, math.Float64frombits(uint64(n)))
	case Decimal:
		return t.decimalField(name, binary.BigEndian.AppendUint64(nil, uint64(n)))
	case Date:
		return messages.Time(name, time.Unix(int64(int32(n))*int64(day/time.Second), 0))
	case Time:
		return messages.Duration(name, time.Duration(int32(n))*time.Millisecond)
	case Timestamp, TimestampLTZ:
		return messages.Time(name, time.UnixMilli(n).Add(time.Duration(nanos)))
	default:
		return messages.Int64(name, n)
	}
}

func (t *Type) resolution() time.Duration {
	return time.Duration(powersOfTen[maxTimePrecision-t.Precision])
}

// unitsPerSecond gives the unit in which Arrow holds a time of this precision.
func (t *Type) unitsPerSecond() int64 { return powersOfTen[(t.Precision+2)/3*3] }

// instant drops the digits that the column does not keep.
func (t *Type) instant(v Value) time.Time {
	at := v.Time()
	return at.Add(-(time.Duration(at.Nanosecond()) % t.resolution()))
}

func (t *Type) nanosOfMillisecond(v Value) uint32 { return uint32(t.instant(v).Nanosecond() % 1e6) }

func appendFixed(buf []byte, n int64, width int) []byte {
	return le.AppendUint64(buf, uint64(n))[:len(buf)+width]
}

func appendZeros(buf []byte, n int) []byte { return append(buf, make([]byte, n)...) }

// alignTo8 pads what was appended since start.
func alignTo8(buf []byte, start int) []byte { return appendZeros(buf, (start-len(buf))&7) }

func signExtend(n uint64, width int) int64 {
	shift := 64 - 8*width
	return int64(n<<shift) >> shift
}

func bitmapBytes(bits int) int { return (bits + 7) / 8 }

func setBit(bitmap []byte, i int) { bitmap[i/8] |= 1 << (i % 8) }

func hasBit(bitmap []byte, i int) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }
