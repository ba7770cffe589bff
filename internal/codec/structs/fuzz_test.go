package structs_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/codec/structs"
	"github.com/sluice/sluice/messages"
)

// flat has each type that a cell can hold, under a name of one letter.
type flat struct {
	A bool
	B int8
	C uint8
	D *int32
	E uint64
	F float32
	G float64
	H string
	I []byte
	J [2]byte
	K time.Time
	L time.Duration
	M *messages.Field
}

type deep struct {
	flat
	N []*flat
	O map[string][]uint16
	P *flat
}

// fieldsOf makes fields of any shape. Each takes a letter, a kind, a size, and that many bytes.
func fieldsOf(script []byte) (fields []messages.Field) {
	for len(script) >= 3 {
		name, kind, raw := string(rune(script[0])), script[1], script[3:min(3+int(script[2]), len(script))]
		script = script[3+len(raw):]
		n, items := int64(binary.BigEndian.Uint64(append(make([]byte, 8), raw...)[len(raw):])), fieldsOf(raw)
		kinds := []messages.Field{
			messages.Bytes(name, raw), messages.List(name, items...), messages.Map(name, items...), messages.Row(name, items...),
			messages.Int64(name, n), messages.Float64(name, float64(n)), messages.Bool(name, n > 0), messages.String(name, string(raw)),
			messages.Time(name, time.Unix(n, 0)), messages.Duration(name, time.Duration(n)), messages.Null(name), messages.Column(name),
		}
		fields = append(fields, kinds[int(kind)%len(kinds)])
	}
	return fields
}

func FuzzCellsAndColumns(f *testing.F) {
	f.Add([]byte("A\x00\x01\xffD\x00\x04\x00\x00\x00\x07J\x00\x02abM\x00\x01x"))
	f.Add([]byte("N\x01\x07-\x03\x04B\x04\x01\x05O\x02\x0b-\x07\x01k-\x01\x04-\x04\x01\x09P\x0a\x00"))
	f.Add([]byte("L\x00\x08\x7f\x00\x00\x00\x00\x00\x00\x01")) // too many milliseconds for a Duration
	f.Fuzz(func(t *testing.T, script []byte) {
		fields := fieldsOf(script)
		if row, err := decode[deep](t, structs.Columns, fields...); err == nil {
			_, err = encode(t, row)
			require.NoError(t, err, "what was read can be written")
		}
		for _, cell := range fields {
			if row, err := decode[flat](t, structs.Cells, cell); err == nil && cell.Name == "L" && cell.Kind() == messages.KindBytes {
				require.Equal(t, cell.Bytes(), binary.BigEndian.AppendUint64(nil, uint64(row.L.Milliseconds())))
			}
		}
	})
}
