package structs

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/sluice/sluice/messages"
)

// converter returns the one for t. The values that it is given must be addressable.
func (b builder) converter(t reflect.Type) (c converter, err error) {
	if slices.Contains(b.within, t) {
		return c, fmt.Errorf("%v contains itself", t)
	}
	b.within = append(slices.Clip(b.within), t)
	switch kind := t.Kind(); {
	case special[t].encode != nil:
		c = special[t]
	case scalars[kind].encode != nil:
		c = scalars[kind]
	case (kind == reflect.Slice || kind == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		c = byteString
	case kind == reflect.Pointer:
		c, err = b.pointer(t)
	case b.use == Cells:
		err = fmt.Errorf("a cell cannot hold %v", t)
	case kind == reflect.Slice:
		c, err = b.list(t)
	case kind == reflect.Map:
		c, err = b.mapping(t)
	case kind == reflect.Struct:
		c, err = b.row(t)
	default:
		err = fmt.Errorf("a column cannot hold %v", t)
	}
	c.fromCell = b.use == Cells
	return c, err
}

func (b builder) pointer(t reflect.Type) (converter, error) {
	target, err := b.converter(t.Elem())
	return converter{
		kind: target.kind, elem: target.elem, row: target.row,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			if v.IsNil() {
				return messages.Null(name), nil
			}
			return target.encode(name, v.Elem())
		},
		decode: func(v reflect.Value, f messages.Field) error {
			v.Set(reflect.New(t.Elem()))
			return target.decode(v.Elem(), f)
		},
	}, err
}

func (b builder) list(t reflect.Type) (converter, error) {
	element, err := b.converter(t.Elem())
	return converter{
		kind: messages.KindList, elem: &element,
		encode: func(name string, v reflect.Value) (_ messages.Field, err error) {
			items := make([]messages.Field, v.Len())
			for i := 0; i < len(items) && err == nil; i++ {
				items[i], err = element.encode("", v.Index(i))
			}
			return messages.List(name, items...), err
		},
		decode: func(v reflect.Value, f messages.Field) (err error) {
			items := f.Items()
			v.Set(reflect.MakeSlice(t, len(items), len(items)))
			for i := 0; i < len(items) && err == nil; i++ {
				err = element.decodeOrSkip(v.Index(i), items[i])
			}
			return err
		},
	}, err
}

func (b builder) mapping(t reflect.Type) (converter, error) {
	key, keyErr := b.converter(t.Key())
	value, valueErr := b.converter(t.Elem())
	return converter{
		kind: messages.KindMap, elem: &value,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			items := make([]messages.Field, 0, 2*v.Len())
			for k, e := range v.Seq2() {
				first, keyErr := key.encode("", addressable(k))
				second, valueErr := value.encode("", addressable(e))
				if err := errors.Join(keyErr, valueErr); err != nil {
					return messages.Field{}, err
				}
				items = append(items, first, second)
			}
			return messages.Map(name, items...), nil
		},
		decode: func(v reflect.Value, f messages.Field) error {
			items := f.Items()
			v.Set(reflect.MakeMapWithSize(t, len(items)/2))
			for ; len(items) >= 2; items = items[2:] {
				k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
				if err := errors.Join(key.decodeOrSkip(k, items[0]), value.decodeOrSkip(e, items[1])); err != nil {
					return err
				}
				if v.MapIndex(k).IsValid() {
					return fmt.Errorf("two stored keys are one in %v", t)
				}
				v.SetMapIndex(k, e)
			}
			return nil
		},
	}, errors.Join(keyErr, valueErr)
}

func addressable(v reflect.Value) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone
}

func (b builder) row(t reflect.Type) (converter, error) {
	plan, err := b.plan(t)
	return converter{
		kind: messages.KindRow, row: plan,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			fields, err := plan.AppendOthers(nil, v)
			return messages.Row(name, fields...), err
		},
		decode: func(v reflect.Value, f messages.Field) error { return plan.Decode(v, f.Items()) },
	}, err
}

// Elements counts those of the lists and maps in the struct v, at any depth, without making their fields.
// It may stop counting once there are more than most.
func (p *Plan) Elements(v reflect.Value, most int) (n int) {
	for i := range p.others {
		if m := &p.others[i]; m.kind >= messages.KindList {
			n += m.elements(v.FieldByIndex(m.index), most-n)
		}
	}
	return n
}

func (c *converter) elements(v reflect.Value, most int) int {
	switch {
	case v.Kind() == reflect.Pointer:
		return c.elements(v.Elem(), most)
	case !v.IsValid():
		return 0
	case c.row != nil:
		return c.row.Elements(v, most)
	}
	n := v.Len()
	switch {
	case c.elem.kind < messages.KindList:
	case v.Kind() == reflect.Map:
		for entry := v.MapRange(); n <= most && entry.Next(); {
			n += c.elem.elements(entry.Value(), most-n)
		}
	default:
		for i := 0; n <= most && i < v.Len(); i++ {
			n += c.elem.elements(v.Index(i), most-n)
		}
	}
	return n
}
