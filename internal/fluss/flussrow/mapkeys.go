package flussrow

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/sluice/sluice/messages"
)

var errRepeatedKey = errors.New("a key is given twice")

// A keyList is room for the encoded keys of one map.
type keyList struct {
	buf  []byte
	keys [][]byte
}

var keyLists = sync.Pool{New: func() any { return new(keyList) }}

// checkKeysDiffer takes a map's checked keys and values in turn. It compares the keys as they are
// stored, because fields of different kinds, or times that the column cuts, can become the same key.
func (t *Type) checkKeysDiffer(items []messages.Field) error {
	list := keyLists.Get().(*keyList)
	defer keyLists.Put(list)
	list.buf, list.keys = list.buf[:0], list.keys[:0]
	for i := 0; i < len(items); i += 2 {
		start := len(list.buf)
		list.buf = t.Members[0].appendCompacted(list.buf, &items[i])
		list.keys = append(list.keys, list.buf[start:])
	}
	slices.SortFunc(list.keys, bytes.Compare)
	if len(slices.CompactFunc(list.keys, bytes.Equal)) < len(list.keys) {
		return errRepeatedKey
	}
	return nil
}
