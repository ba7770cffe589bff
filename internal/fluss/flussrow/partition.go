package flussrow

import (
	"bytes"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"time"
)

// AppendPartitionValue appends v as the Java client writes it in a partition's name.
func (t *Type) AppendPartitionValue(buf []byte, v Value) []byte {
	switch t.Kind {
	case Char, String:
		return append(buf, v.Text()...)
	case Binary, Bytes:
		return hex.AppendEncode(buf, v.Bytes())
	case Boolean:
		return strconv.AppendBool(buf, v.Bool())
	case Float:
		return appendJavaFloat(buf, float64(float32(v.Float())), 32)
	case Double:
		return appendJavaFloat(buf, v.Float(), 64)
	case Date:
		return v.Time().AppendFormat(buf, time.DateOnly)
	case Time:
		return underscored(time.UnixMilli(t.integer(v)).UTC().AppendFormat(buf, "15-04-05.000"), len(buf))
	case Timestamp, TimestampLTZ:
		return underscored(bytes.TrimRight(t.instant(v).AppendFormat(buf, "2006-01-02-15-04-05.000000000"), "0"), len(buf))
	default:
		return strconv.AppendInt(buf, v.Int(), 10)
	}
}

// underscored replaces the point in what was appended since start.
func underscored(buf []byte, start int) []byte {
	buf[start+bytes.IndexByte(buf[start:], '.')] = '_'
	return buf
}

// appendJavaFloat follows Double.toString: always a fraction, and an exponent outside 0.001 to 10,000,000.
func appendJavaFloat(buf []byte, f float64, bitSize int) []byte {
	start, size := len(buf), math.Abs(f)
	switch {
	case math.IsNaN(f):
		return append(buf, "NaN"...)
	case math.IsInf(f, 1):
		return append(buf, "Inf"...)
	case math.IsInf(f, -1):
		return append(buf, "-Inf"...)
	case size == 0 || size >= 1e-3 && size < 1e7:
		buf = strconv.AppendFloat(buf, f, 'f', -1, bitSize)
		return withFraction(buf, start, len(buf))
	}
	buf = strconv.AppendFloat(buf, f, 'E', -1, bitSize)
	end := bytes.LastIndexByte(buf, 'E')
	exponent, _ := strconv.Atoi(string(buf[end+1:]))
	return withFraction(strconv.AppendInt(buf[:end+1], int64(exponent), 10), start, end)
}

func withFraction(buf []byte, start, end int) []byte {
	if !slices.Contains(buf[start:end], '.') {
		buf = slices.Insert(buf, end, '.', '0')
	}
	return underscored(buf, start)
}
