package flussrow

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/twmb/murmur3"
)

// A Lake is whose way of encoding and hashing keys a table follows.
type Lake uint8

// The lakes.
const (
	NoLake Lake = iota
	Paimon
	Iceberg
)

// ParseLake takes the value of table.datalake.format.
func ParseLake(name string) (Lake, error) {
	switch strings.ToLower(name) {
	case "", "lance": // Lance has no keys of its own
		return NoLake, nil
	case "paimon":
		return Paimon, nil
	case "iceberg":
		return Iceberg, nil
	default:
		return 0, fmt.Errorf("the lake format %q is not supported, only paimon, iceberg and lance", name)
	}
}

// A Key is some columns of a row, and how to encode them.
type Key struct {
	// Columns are positions in the row. They are none in the zero Key.
	Columns []int
	row     *Type
	lake    Lake
}

// Key returns the key that is made of the named columns.
func (t *Type) Key(names []string, lake Lake) (Key, error) {
	if lake == Iceberg && len(names) > 1 {
		return Key{}, fmt.Errorf("an Iceberg key has one column, not %q", names)
	}
	k := Key{row: t, lake: lake}
	for _, name := range names {
		i := t.Index(name)
		if i < 0 {
			return Key{}, fmt.Errorf("the key's column %q is not in the schema", name)
		}
		c := t.Members[i]
		if c.IsNested() || lake == Iceberg && slices.Contains([]Kind{Boolean, TinyInt, SmallInt, TimestampLTZ}, c.Kind) {
			return Key{}, fmt.Errorf("column %q of type %v cannot be in this table's key", name, c.Type)
		}
		k.Columns = append(k.Columns, i)
	}
	return k, nil
}

// Equal reports whether two keys of the same row have the same bytes.
func (k *Key) Equal(other *Key) bool {
	return k.lake == other.lake && slices.Equal(k.Columns, other.Columns)
}

// Check says which column of a row has a value that the key cannot tell from other values.
func (k *Key) Check(row []Value) (column int, err error) {
	if k.lake != Iceberg {
		return 0, nil
	}
	for _, column := range k.Columns {
		if t := k.row.Members[column]; t.Kind == Timestamp && t.instant(row[column]).Nanosecond()%1000 != 0 {
			return column, errBelowMicros
		}
	}
	return 0, nil
}

// Append appends the key of a row, in which none of the key's columns is null.
func (k *Key) Append(buf []byte, row []Value) []byte {
	start := len(buf)
	slots := start + (len(k.Columns)+71)/64*8
	if k.lake == Paimon {
		buf = appendZeros(buf, slots-start+8*len(k.Columns))
	}
	for i, column := range k.Columns {
		switch t, v := k.row.Members[column].Type, row[column]; k.lake {
		case Paimon:
			buf = t.fillSlot(buf, start, slots+8*i, v, Compacted)
		case Iceberg:
			buf = t.appendIceberg(buf, v)
		default:
			buf = t.appendCompacted(buf, v)
		}
	}
	return buf
}

func (t *Type) appendIceberg(buf []byte, v Value) []byte {
	switch t.Kind {
	case Char, String, Binary, Bytes, Decimal:
		return t.appendContent(buf, v, Compacted)
	case Float:
		return appendFixed(buf, t.integer(v), 4)
	case Time:
		return appendFixed(buf, t.integer(v)*1000, 8)
	case Timestamp:
		return appendFixed(buf, t.instant(v).UnixMicro(), 8)
	default:
		return appendFixed(buf, t.integer(v), 8)
	}
}

// Hash returns the number that, modulo the count of buckets, is the bucket of an encoded key.
func (k *Key) Hash(key []byte) uint32 {
	switch k.lake {
	case Paimon:
		return magnitude(javaMurmur(key))
	case Iceberg:
		return murmur3.Sum32(key) & math.MaxInt32
	default:
		return flussHash(key)
	}
}

// IsJust reports whether the key is that one column, encoded and hashed as without a lake.
func (k *Key) IsJust(column int) bool {
	return k.lake == NoLake && slices.Equal(k.Columns, []int{column})
}

// ShortKey is the longest key that HashShort takes: its length is one byte.
const ShortKey = 127

// HashShort is Append and Hash in one, for a key that IsJust a column of bytes.
func HashShort(value []byte) uint32 {
	var key [1 + ShortKey]byte
	key[0] = byte(copy(key[1:], value))
	return flussHash(key[:1+len(value)])
}

func flussHash(key []byte) uint32 {
	return magnitude(avalanche(mix(0, javaMurmur(key))^4)) & math.MaxInt32
}

func magnitude(signed uint32) uint32 { return min(signed, -signed) }

// javaMurmur is Murmur3 as Fluss and Paimon have it, where each byte of the tail is a signed block of its own.
func javaMurmur(key []byte) uint32 {
	const seed = 42
	hash, rest := uint32(seed), key
	for ; len(rest) >= 4; rest = rest[4:] {
		hash = mix(hash, le.Uint32(rest))
	}
	for _, b := range rest {
		hash = mix(hash, uint32(int8(b)))
	}
	return avalanche(hash ^ uint32(len(key)))
}

func mix(hash, block uint32) uint32 {
	hash ^= bits.RotateLeft32(block*0xcc9e2d51, 15) * 0x1b873593
	return bits.RotateLeft32(hash, 13)*5 + 0xe6546b64
}

func avalanche(hash uint32) uint32 {
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	return hash ^ hash>>16
}
