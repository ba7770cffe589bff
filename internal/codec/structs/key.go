package structs

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/sluice/sluice/messages"
)

// CheckRowKey returns an error unless RowKey can work: there is at most one key member, and it has a form as bytes.
func (p *Plan) CheckRowKey() error {
	if len(p.keys) > 1 {
		return fmt.Errorf("fields %s and %s are both keys", p.keys[0].goName, p.keys[1].goName)
	}
	for _, m := range p.keys {
		if m.kind != messages.KindString && m.kind != messages.KindBytes && !isInteger(m.kind) {
			return fmt.Errorf("key %s is not a string, bytes or an integer", m.goName)
		}
	}
	return nil
}

// RowKey returns the key member of v as Java's Bytes class and Kafka's
// serializers write it. It is nil only if there is no such member.
func (p *Plan) RowKey(v reflect.Value) ([]byte, error) {
	if len(p.keys) == 0 {
		return nil, nil
	}
	m := &p.keys[0]
	f, err := m.encode(m.name, v.FieldByIndex(m.index))
	switch {
	case err != nil:
		return nil, fmt.Errorf("field %s: %w", m.goName, err)
	case isInteger(m.kind):
		return binary.BigEndian.AppendUint64(nil, uint64(f.Int()))[8-cellWidth[m.kind]:], nil
	default:
		return f.Bytes(), nil
	}
}
