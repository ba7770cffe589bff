package flussrow

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec compresses the buffers of an Arrow batch.
type Codec uint8

// The codecs, from LZ4 on in Arrow's order.
const (
	Uncompressed Codec = iota
	LZ4
	Zstd
)

// ParseCodec takes the value of table.log.arrow.compression.type.
func ParseCodec(name string) (Codec, error) {
	i := slices.Index([]string{"NONE", "LZ4_FRAME", "ZSTD"}, strings.ToUpper(name))
	if i < 0 {
		return 0, fmt.Errorf("the compression %q is not supported", name)
	}
	return Codec(i), nil
}

// A compressor makes its encoders when they are first needed.
// They have constant options and write to memory, so they cannot fail.
type compressor struct {
	zstd   *zstd.Encoder
	lz4    *lz4.Writer
	framed bytes.Buffer
}

// appendBuffer appends data after its length, compressed, or as it is after -1 if that is no longer.
func (c *compressor) appendBuffer(body, data []byte, codec Codec) []byte {
	const worthTrying, stored = 64, -1
	if codec == Uncompressed || len(data) == 0 {
		return append(body, data...)
	}
	start := len(body)
	if len(data) >= worthTrying {
		body = c.compress(appendFixed(body, int64(len(data)), 8), data, codec)
		if len(body)-start < len(data) {
			return body
		}
	}
	return append(appendFixed(body[:start], stored, 8), data...)
}

func (c *compressor) compress(buf, data []byte, codec Codec) []byte {
	if codec == Zstd {
		if c.zstd == nil {
			c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
				zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		}
		return c.zstd.EncodeAll(data, buf)
	}
	if c.lz4 == nil {
		c.lz4 = lz4.NewWriter(nil)
		_ = c.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	}
	c.framed.Reset()
	c.lz4.Reset(&c.framed)
	_, _ = c.lz4.Write(data)
	_ = c.lz4.Close()
	return append(buf, c.framed.Bytes()...)
}
