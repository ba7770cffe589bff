package flussrow

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/messages"
)

// A Value is that of one column. Nil is null.
type Value = *messages.Field

// ValueOf returns nil for a null field.
func ValueOf(f *messages.Field) Value {
	if f.Kind() == messages.KindNull {
		return nil
	}
	return f
}

// member returns the value that a row's fields give to its column i.
func (t *Type) member(fields []messages.Field, i int) Value {
	if f := findField(fields, t.Members[i].Name, i); f != nil {
		return ValueOf(f)
	}
	return nil
}

func findField(fields []messages.Field, name string, likely int) *messages.Field {
	if likely < len(fields) && fields[likely].Name == name {
		return &fields[likely]
	}
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	return nil
}

const day = 24 * time.Hour

// No error quotes a value, which may be private.
var (
	errNull      = errors.New("it cannot be null")
	errRange     = errors.New("the value is out of range")
	errNotUTF8   = errors.New("the value is not UTF-8")
	errNotDate   = errors.New("the value is not a midnight in UTC")
	errPadding   = errors.New("the value ends in NUL, which INDEXED takes for padding")
	errShortChar = errors.New("the value must have exactly that many bytes, since Java reads that many from an Arrow array")
	errOddMap    = errors.New("the last key has no value")
	errRepeated  = errors.New("a member is given twice")
	errTooLong   = errors.New("the value is too long")
	errWrongSize = errors.New("the value has another length")

	errRounded     = errors.New("the value would be rounded, so give it as a float32")
	errBelowMillis = errors.New("Fluss keeps a time of day only to the millisecond, whatever the column's precision")
	errBeforeEpoch = errors.New("before 1970 the value must be whole milliseconds, or Java fails to read the Arrow log")
	errBelowMicros = errors.New("an Iceberg key keeps only microseconds, so the value could name another row")
)

// Room is the most that a value takes in a batch, besides what Check returns.
func (t *Type) Room() int { return t.room }

// Check says why v does not fit in a table, or returns how much it takes beyond Room.
func (t *Type) Check(v Value, in *Table) (extra int, err error) {
	switch {
	case v == nil && t.NotNull:
		return 0, errNull
	case v == nil:
		return 0, nil
	case !t.takes(v.Kind()):
		return 0, fmt.Errorf("it takes no field of kind %v", v.Kind())
	}
	switch t.Kind {
	case Char, String, Binary, Bytes:
		return len(v.Text()), t.checkText(v.Text(), in)
	case Array, Map:
		return t.checkElements(v.Items(), in)
	case Row:
		return t.checkMembers(v.Items(), in)
	case Decimal:
		_, err := t.unscaled(v)
		return 0, err
	case Date:
		if at := v.Time(); !at.Truncate(day).Equal(at) {
			return 0, errNotDate
		}
	}
	switch {
	case !t.inRange(v):
		return 0, errRange
	case t.Kind == Float && float64(float32(v.Float())) != v.Float() && !math.IsNaN(v.Float()):
		return 0, errRounded
	case t.Kind == Time && v.Duration().Truncate(t.resolution())%time.Millisecond != 0:
		return 0, errBelowMillis
	case v.Kind() == messages.KindTime && in.Format == Arrow && v.Time().Unix() < 0 && t.nanosOfMillisecond(v) != 0:
		return 0, errBeforeEpoch
	default:
		return 0, nil
	}
}

func (t *Type) takes(kind messages.Kind) bool {
	isInteger := kind >= messages.KindInt8 && kind <= messages.KindInt64
	switch t.Kind {
	case Boolean:
		return kind == messages.KindBool
	case TinyInt, SmallInt, Integer, BigInt:
		return isInteger
	case Float, Double:
		return kind == messages.KindFloat32 || kind == messages.KindFloat64
	case Char, String, Binary, Bytes:
		return kind == messages.KindString || kind == messages.KindBytes
	case Decimal:
		return kind == messages.KindDecimal || isInteger
	case Time:
		return kind == messages.KindDuration
	case Array:
		return kind == messages.KindList
	case Map:
		return kind == messages.KindMap
	case Row:
		return kind == messages.KindRow
	default:
		return kind == messages.KindTime
	}
}

func (t *Type) inRange(v Value) bool {
	switch t.Kind {
	case TinyInt, SmallInt, Integer:
		return v.Int() == signExtend(uint64(v.Int()), t.width())
	case Float:
		return math.IsInf(v.Float(), 0) || !math.IsInf(float64(float32(v.Float())), 0)
	case Date:
		days := t.integer(v)
		return days == int64(int32(days))
	case Time:
		return v.Duration() >= 0 && v.Duration() < day
	case Timestamp, TimestampLTZ:
		// Arrow counts in 64 bits of the precision's unit, and lake keys in microseconds.
		limit := math.MaxInt64 / max(t.unitsPerSecond(), 1e6)
		return v.Time().Unix() >= -limit && v.Time().Unix() < limit
	default:
		return true
	}
}

func (t *Type) checkText(text string, in *Table) error {
	switch {
	case t.Kind == Binary && len(text) != t.Length:
		return errWrongSize
	case t.Kind == Binary && in.Format == Indexed && in.HasPrimaryKey() && strings.HasSuffix(text, "\x00"):
		return errPadding // the server would cut it short, and then fail the whole batch
	case t.Kind == Binary || t.Kind == Bytes:
		return nil
	case !utf8.ValidString(text):
		return errNotUTF8
	case t.Kind == String:
		return nil
	case utf8.RuneCountInString(text) > t.Length, in.Format == Indexed && len(text) > t.Length:
		return errTooLong
	case in.Format == Indexed && strings.HasSuffix(text, "\x00"):
		return errPadding
	default:
		return nil
	}
}

// checkElements takes a map's keys and values in turn.
func (t *Type) checkElements(items []messages.Field, in *Table) (size int, err error) {
	if len(items)%len(t.Members) != 0 {
		return 0, errOddMap
	}
	for i := range items {
		member := &t.Members[i%len(t.Members)]
		v := ValueOf(&items[i])
		extra, err := member.Check(v, in)
		if err == nil && in.Format == Arrow && member.Kind == Char && v != nil && len(v.Text()) != member.Length {
			err = errShortChar
		}
		if err != nil {
			return 0, fmt.Errorf("%s %d, %v: %w", member.Name, i/len(t.Members), member.Type, err)
		}
		size += member.room + extra
	}
	if t.Kind == Map {
		return size, t.checkKeysDiffer(items)
	}
	return size, nil
}

func (t *Type) checkMembers(fields []messages.Field, in *Table) (size int, err error) {
	matched := 0
	for i, member := range t.Members {
		if findField(fields, member.Name, i) != nil {
			matched++
		}
		extra, err := member.Check(t.member(fields, i), in)
		if err != nil {
			return 0, fmt.Errorf("member %q, %v: %w", member.Name, member.Type, err)
		}
		size += extra
	}
	if matched == len(fields) {
		return size, nil
	}
	for _, f := range fields {
		if t.Index(f.Name) < 0 {
			return 0, fmt.Errorf("it has no member %q", f.Name)
		}
	}
	return 0, errRepeated
}
