package kafkaadmin

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// maxInflated is more than the largest request that a broker takes by default.
const maxInflated = 128 << 20

// An inflater decompresses the records of one batch after another, into the same buffer.
type inflater struct {
	plain bytes.Buffer
	zstd  *zstd.Decoder
}

func (f *inflater) inflate(codec kafkawire.Codec, packed []byte) ([]byte, error) {
	f.plain.Reset()
	switch codec {
	case kafkawire.Uncompressed:
		return packed, nil
	case kafkawire.Snappy:
		f.plain.Grow(maxInflated) // pages that are never touched cost nothing
		return xerial.DecodeCapped(f.plain.AvailableBuffer(), packed)
	}
	stream, err := f.open(codec, bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	size, err := f.plain.ReadFrom(io.LimitReader(stream, maxInflated+1))
	if size > maxInflated {
		return nil, fmt.Errorf("a batch holds more than %d bytes", maxInflated)
	}
	return f.plain.Bytes(), err
}

func (f *inflater) open(codec kafkawire.Codec, packed io.Reader) (_ io.Reader, err error) {
	switch codec {
	case kafkawire.Gzip:
		return gzip.NewReader(packed)
	case kafkawire.LZ4:
		return lz4.NewReader(packed), nil
	case kafkawire.Zstd:
		if f.zstd != nil {
			return f.zstd, f.zstd.Reset(packed)
		}
		// Without concurrency it starts no goroutine, and needs no Close.
		f.zstd, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxInflated))
		return f.zstd, err
	}
	return nil, fmt.Errorf("unknown codec %d", codec)
}
