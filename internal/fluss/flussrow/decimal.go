package flussrow

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"

	"github.com/sluice/sluice/messages"
)

const int128Bytes = 16

// An int128 holds any decimal without its point, and unlike big.Int does not allocate.
type int128 struct{ high, low uint64 }

// decimalLimits has 10 to the power of each precision.
var decimalLimits = func() (limits [maxDecimalPrecision + 1]int128) {
	limits[0].low = 1
	for i := 1; i < len(limits); i++ {
		limits[i], _ = limits[i-1].timesPlus(10, 0)
	}
	return limits
}()

var errTooPrecise = errors.New("the value has more digits after the point")

// unscaled returns a decimal or an integer at the column's scale. It never rounds.
func (t *Type) unscaled(v Value) (n int128, err error) {
	negative, magnitude, scale := v.DecimalParts()
	if len(magnitude) > int128Bytes {
		return n, errRange
	}
	for i := range len(magnitude) {
		n, _ = n.timesPlus(256, uint64(magnitude[i]))
	}
	if integer := v.Int(); integer != 0 {
		if negative, n.low = integer < 0, uint64(integer); negative {
			n.low = -n.low
		}
	}
	if n == (int128{}) {
		return n, nil
	}

	for ; int(scale) < t.Scale; scale++ {
		var overflow bool
		if n, overflow = n.timesPlus(10, 0); overflow {
			return n, errRange
		}
	}
	for ; int(scale) > t.Scale; scale-- {
		var lost uint64
		n.low, lost = bits.Div64(n.high%10, n.low, 10)
		if n.high /= 10; lost != 0 {
			return n, errTooPrecise
		}
	}
	if limit := decimalLimits[t.Precision]; n.high > limit.high || n.high == limit.high && n.low >= limit.low {
		return n, errRange
	}
	if negative {
		n, _ = int128{^n.high, ^n.low}.timesPlus(1, 1)
	}
	return n, nil
}

// timesPlus treats n as unsigned.
func (n int128) timesPlus(factor, addend uint64) (result int128, overflow bool) {
	carried, low := bits.Mul64(n.low, factor)
	lost, high := bits.Mul64(n.high, factor)
	var carry uint64
	result.low, carry = bits.Add64(low, addend, 0)
	result.high, carry = bits.Add64(high, carried, carry)
	return result, lost|carry != 0
}

// appendUnscaled appends the shortest big-endian two's complement, as Java's BigInteger has it.
func (t *Type) appendUnscaled(buf []byte, v Value) []byte {
	n, _ := t.unscaled(v)
	var whole [int128Bytes]byte
	binary.BigEndian.PutUint64(whole[:], n.high)
	binary.BigEndian.PutUint64(whole[8:], n.low)
	first := 0
	for first < int128Bytes-1 && int8(whole[first]) == int8(whole[first+1])>>7 {
		first++
	}
	return append(buf, whole[first:]...)
}

func (t *Type) decimalField(name string, twosComplement []byte) messages.Field {
	n := new(big.Int).SetBytes(twosComplement)
	if len(twosComplement) > 0 && int8(twosComplement[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
	}
	return messages.Decimal(name, n, int32(t.Scale))
}
