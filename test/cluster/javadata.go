package cluster

import (
	"encoding/binary"
	"io"
)

// Java programs exchange data with Go as DataOutputStream writes it: big-endian integers, and
// byte strings after a 32-bit length, which for null is nullLength.
const nullLength = -1

func appendJavaBytes(data, b []byte) []byte {
	length := int32(len(b))
	if b == nil {
		length = nullLength
	}
	return append(binary.BigEndian.AppendUint32(data, uint32(length)), b...)
}

// javaReader decodes without copying. Once the data has run short it sets err and returns zero values.
type javaReader struct {
	data []byte
	err  error
}

func (r *javaReader) more() bool { return len(r.data) > 0 }

func (r *javaReader) int32() int32 {
	if b := r.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *javaReader) int64() int64 {
	if b := r.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (r *javaReader) bytes() []byte {
	length := r.int32()
	if length == nullLength {
		return nil
	}
	return r.take(int(length))
}

func (r *javaReader) take(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.err = nil, io.ErrUnexpectedEOF
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}
