package hbase

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/messages"
)

var errTimeRange = errors.New("the time does not fit a long of milliseconds")

func fitsMillis(t time.Time) bool {
	const limit = math.MaxInt64 / 1000
	return -limit < t.Unix() && t.Unix() < limit
}

// valueSize returns the size of a field's value in a cell, or false if it has no such form.
func valueSize(f *messages.Field) (int, bool) {
	switch f.Kind() {
	case messages.KindString, messages.KindBytes:
		return len(f.Text()), true
	case messages.KindBool, messages.KindInt8:
		return 1, true
	case messages.KindInt16:
		return 2, true
	case messages.KindInt32, messages.KindFloat32:
		return 4, true
	case messages.KindInt64, messages.KindFloat64, messages.KindTime, messages.KindDuration:
		return 8, true
	case messages.KindDecimal:
		negative, magnitude, _ := f.DecimalParts()
		if needsSignByte(negative, magnitude) {
			return 5 + len(magnitude), true
		}
		return 4 + len(magnitude), true
	default:
		return 0, false
	}
}

// appendValue appends what Java's Bytes.toBytes gives. That has no form for
// times and durations, which Java programs store as a long of milliseconds.
func appendValue(b []byte, f *messages.Field) []byte {
	switch f.Kind() {
	case messages.KindBool:
		if f.Bool() {
			return append(b, 0xff)
		}
		return append(b, 0)
	case messages.KindInt8:
		return append(b, byte(f.Int()))
	case messages.KindInt16:
		return binary.BigEndian.AppendUint16(b, uint16(f.Int()))
	case messages.KindInt32:
		return binary.BigEndian.AppendUint32(b, uint32(f.Int()))
	case messages.KindInt64:
		return appendLong(b, f.Int())
	case messages.KindFloat32:
		return binary.BigEndian.AppendUint32(b, math.Float32bits(float32(f.Float())))
	case messages.KindFloat64:
		return binary.BigEndian.AppendUint64(b, math.Float64bits(f.Float()))
	case messages.KindTime:
		return appendLong(b, f.Time().UnixMilli())
	case messages.KindDuration:
		return appendLong(b, f.Duration().Milliseconds())
	case messages.KindDecimal:
		return appendDecimal(b, f)
	default:
		return append(b, f.Text()...)
	}
}

func appendLong(b []byte, v int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(v)) }

// appendDecimal appends the scale, and the unscaled number in the fewest bytes of two's complement.
func appendDecimal(b []byte, f *messages.Field) []byte {
	negative, magnitude, scale := f.DecimalParts()
	b = binary.BigEndian.AppendUint32(b, uint32(scale))
	first := len(b)
	if needsSignByte(negative, magnitude) {
		b = append(b, 0)
	}
	b = append(b, magnitude...)
	for i, carry := len(b)-1, 1; negative && i >= first; i-- {
		sum := int(^b[i]) + carry
		b[i], carry = byte(sum), sum>>8
	}
	return b
}

// needsSignByte reports whether the magnitude leaves no room for the sign. In n bytes, -2^(8n-1) just fits.
func needsSignByte(negative bool, magnitude string) bool {
	if magnitude == "" {
		return true
	}
	justFits := negative && strings.TrimRight(magnitude, "\x00") == "\x80"
	return magnitude[0] >= 0x80 && !justFits
}
