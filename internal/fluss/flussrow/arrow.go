package flussrow

import (
	"math"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// An ArrowWriter turns rows into the one Arrow IPC message that a log batch holds.
// It allocates nothing once it has grown, where arrow-go's builders and
// encoder allocate dozens of times for each batch. The zero value is ready.
type ArrowWriter struct {
	root vector
	compressor
	// nodes has each vector's length and count of nulls, and buffers each buffer's place and size in body.
	nodes, buffers [][2]int64
	body           []byte
	metadata       *flatbuffers.Builder
}

// Reset begins a message for rows of type t.
func (w *ArrowWriter) Reset(t *Type) { w.root.reset(t) }

// Add takes a row that has one value for each column.
func (w *ArrowWriter) Add(row []Value) {
	for i, v := range row {
		w.root.children[i].append(v)
	}
	w.root.length++
}

// AddPair is a quicker Add for a row of two BYTES columns, neither of them null.
func (w *ArrowWriter) AddPair(keyColumn int, key, value []byte) {
	w.root.children[keyColumn].appendBytes(key)
	w.root.children[1-keyColumn].appendBytes(value)
	w.root.length++
}

// AppendMessage appends the rows since Reset. The codec must be the table's,
// since that is what a server labels the batch with when it projects columns.
func (w *ArrowWriter) AppendMessage(buf []byte, codec Codec) []byte {
	w.nodes, w.buffers, w.body = w.nodes[:0], w.buffers[:0], w.body[:0]
	for i := range w.root.children {
		w.flatten(&w.root.children[i], codec)
	}
	const continuation = math.MaxUint32
	buf = le.AppendUint32(buf, continuation)
	start := len(buf)
	buf = append(appendZeros(buf, lengthBytes), w.describe(codec)...)
	return append(sized(alignTo8(buf, start+lengthBytes), start), w.body...)
}

func (w *ArrowWriter) flatten(v *vector, codec Codec) {
	w.addNode(v.length, v.nulls, v.valid, codec)
	if v.hasOffsets() {
		w.addBuffer(v.offsets, codec)
	}
	if !v.IsNested() {
		w.addBuffer(v.data, codec)
	}
	if v.Kind == Map {
		w.addNode(v.children[0].length, 0, nil, codec) // a map is a list of structs
	}
	for i := range v.children {
		w.flatten(&v.children[i], codec)
	}
}

func (w *ArrowWriter) addNode(length, nulls int, valid []byte, codec Codec) {
	if nulls == 0 {
		valid = nil
	}
	w.nodes = append(w.nodes, [2]int64{int64(length), int64(nulls)})
	w.addBuffer(valid, codec)
}

func (w *ArrowWriter) addBuffer(data []byte, codec Codec) {
	start := len(w.body)
	w.body = w.appendBuffer(w.body, data, codec)
	w.buffers = append(w.buffers, [2]int64{int64(start), int64(len(w.body) - start)})
	w.body = alignTo8(w.body, 0)
}

// describe returns the Message of Arrow's Message.fbs, whose fields the slots number.
func (w *ArrowWriter) describe(codec Codec) []byte {
	const metadataV5, recordBatch = 4, 3
	if w.metadata == nil {
		w.metadata = flatbuffers.NewBuilder(0)
	}
	b := w.metadata
	b.Reset()
	nodes, buffers := pairs(b, w.nodes), pairs(b, w.buffers)

	var compression flatbuffers.UOffsetT
	if codec != Uncompressed {
		b.StartObject(2)
		b.PrependInt8Slot(0, int8(codec-LZ4), 0)
		compression = b.EndObject()
	}

	b.StartObject(4)
	b.PrependInt64Slot(0, int64(w.root.length), 0)
	b.PrependUOffsetTSlot(1, nodes, 0)
	b.PrependUOffsetTSlot(2, buffers, 0)
	b.PrependUOffsetTSlot(3, compression, 0)
	batch := b.EndObject()

	b.StartObject(4)
	b.PrependInt64Slot(3, int64(len(w.body)), 0)
	b.PrependUOffsetTSlot(2, batch, 0)
	b.PrependInt16Slot(0, metadataV5, 0)
	b.PrependByteSlot(1, recordBatch, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

func pairs(b *flatbuffers.Builder, list [][2]int64) flatbuffers.UOffsetT {
	b.StartVector(16, len(list), 8)
	for _, pair := range slices.Backward(list) {
		b.PrependInt64(pair[1])
		b.PrependInt64(pair[0])
	}
	return b.EndVector(len(list))
}
