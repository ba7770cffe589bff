package flusswire

import (
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// TrimmedSize is a field that no server sends. Trim puts it in place of a bucket's rows, to give their size.
const TrimmedSize protowire.Number = 1000

// bucketOpening is enough bytes for the tag and the size of a bucket's result, and its partition and number.
const bucketOpening = 40

// Trim reads an oversized answer to lookups, and keeps the results of those buckets that fit in MaxFrame.
// Each of the others keeps only its partition and its number, and gets a TrimmedSize.
func (r *FrameReader) Trim(a Answer, buckets int) (Answer, error) {
	var body Message
	for left := a.Oversized; left > 0; buckets-- {
		opening, err := r.input.Peek(min(left, bucketOpening))
		if err != nil {
			return a, err
		}
		size, address := openBucket(opening)
		if size <= 0 || size > left || buckets == 0 {
			return a, fmt.Errorf("%w: a frame of %d bytes is not a list of the buckets that were asked", ErrMalformed, a.Oversized)
		}
		if start := len(body); start+size <= MaxFrame {
			body = slices.Grow(body, size)[:start+size]
			_, err = io.ReadFull(r.input, body[start:])
		} else {
			body = body.Bytes(1, address.Int(TrimmedSize, int64(size)))
			_, err = r.input.Discard(size)
		}
		if err != nil {
			return a, err
		}
		left -= size
	}
	return Answer{ID: a.ID, Body: body}, nil
}

// openBucket returns the size of the field that opening begins, or 0 if that is no bucket's
// result. It also returns the partition and the number, which a server writes first.
func openBucket(opening []byte) (size int, address Message) {
	number, kind, tagBytes := protowire.ConsumeTag(opening)
	if number != 1 || kind != protowire.BytesType {
		return 0, nil
	}
	length, lengthBytes := protowire.ConsumeVarint(opening[tagBytes:])
	if lengthBytes < 0 || length >= 1<<31 {
		return 0, nil
	}
	for f := range new(Decoder).Fields(opening[tagBytes+lengthBytes:]) {
		if address = address.Int(f.Number, f.Int()); f.Number != 1 {
			break
		}
	}
	return tagBytes + lengthBytes + int(length), address
}
