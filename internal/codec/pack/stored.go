package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A scanner passes over stored MessagePack beside the shape that it is to be decoded into. That proves
// that all of its parts are as long as they claim, and that its numbers fit, which the library does not check.
type scanner struct {
	data    []byte
	in      *bytes.Reader
	decoder *msgpack.Decoder
	// failure is the library's error, if it has had its turn, and unread how many bytes it then had left.
	failure error
	unread  int
}

func scan(data []byte, s *shape, failure error, unread int) error {
	sc := scanner{data, bytes.NewReader(data), msgpack.GetDecoder(), failure, unread}
	defer msgpack.PutDecoder(sc.decoder)
	sc.decoder.Reset(sc.in)
	switch err := sc.scan(s, maxDepth); {
	case failure == nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return fmt.Errorf("not MessagePack: %w", err)
	case err == nil && sc.in.Len() > 0: // almost any byte starts some MessagePack, so leftovers are the sign of another format
		return fmt.Errorf("%d bytes follow the MessagePack value", sc.in.Len())
	default:
		return err
	}
}

// scan passes over one value. s is nil where the value will be skipped or decoded by a method.
func (sc *scanner) scan(s *shape, depth int) error {
	items, keyed, err := sc.head(s.target())
	switch {
	case err != nil:
		return err
	case sc.failure != nil && sc.in.Len() <= sc.unread:
		return sc.failure
	case items > 0 && depth == 0:
		return errTooDeep
	}
	if s = s.target(); s == nil {
		s = &shape{}
	}
	for i := 0; i < items && err == nil; i++ {
		var m *member
		if keyed {
			if m, err = sc.scanKey(s, depth-1); err != nil {
				break
			}
		} else if items == len(s.members) { // a struct may be stored as the list of its fields
			m = &s.members[i]
		}
		if m != nil {
			err = inField(m.Name, sc.scan(m.shape, depth-1))
		} else {
			err = sc.scan(s.elem, depth-1)
		}
	}
	return err
}

// scanKey passes over a key of a map, and returns the member of s that it names, if any.
func (sc *scanner) scanKey(s *shape, depth int) (*member, error) {
	if code, _ := sc.decoder.PeekCode(); s.byName == nil || !isText(code) {
		return nil, sc.scan(s.key, depth)
	}
	size, err := sc.decoder.DecodeBytesLen()
	if err != nil {
		return nil, err
	}
	name, err := sc.take(size)
	return s.byName[string(name)], err
}

// head passes over a value without parts, or the header of a list or map, whose length it returns.
func (sc *scanner) head(s *shape) (items int, keyed bool, err error) {
	d, size := sc.decoder, 0
	code, err := d.PeekCode()
	switch {
	case err != nil:
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		items, err = d.DecodeArrayLen()
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		items, err = d.DecodeMapLen()
		keyed = true
	case isText(code):
		size, err = d.DecodeBytesLen()
	case msgpcode.IsExt(code):
		_, size, err = d.DecodeExtHeader()
	case s != nil && (msgpcode.IsFixedNum(code) || code >= msgpcode.Uint8 && code <= msgpcode.Int64):
		err = sc.checkInteger(code, s.typ)
	default:
		err = d.Skip()
	}
	if err == nil {
		_, err = sc.take(size)
	}
	return items, keyed, err
}

func isText(code byte) bool { return msgpcode.IsString(code) || msgpcode.IsBin(code) }

func (sc *scanner) take(size int) ([]byte, error) {
	if size > sc.in.Len() {
		return nil, io.EOF
	}
	end, err := sc.in.Seek(int64(size), io.SeekCurrent)
	return sc.data[int(end)-size : end], err
}

// checkInteger reads an integer, and refuses it if t is a type of numbers that cannot hold it.
func (sc *scanner) checkInteger(code byte, t reflect.Type) error {
	n, err := sc.decoder.DecodeInt64()
	wrapped, fits := n < 0 && code == msgpcode.Uint64, true // the library reads all 64 bits as signed
	switch zero := reflect.Zero(t); {
	case err != nil:
		return err
	case zero.CanInt():
		fits = !wrapped && !t.OverflowInt(n)
	case zero.CanUint():
		fits = (wrapped || n >= 0) && !t.OverflowUint(uint64(n))
	case zero.CanFloat():
		rounded := float64(n)
		if t.Kind() == reflect.Float32 {
			rounded = float64(float32(n))
		}
		fits = !wrapped && rounded < math.MaxInt64 && int64(rounded) == n
	}
	switch {
	case fits:
		return nil
	case wrapped:
		return fmt.Errorf("%d does not fit %v", uint64(n), t)
	default:
		return fmt.Errorf("%d does not fit %v", n, t)
	}
}
