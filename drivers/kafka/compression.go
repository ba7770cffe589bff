package kafka

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// Compression is a codec for batches. As text it is none, gzip, snappy, lz4 or zstd.
type Compression uint8

// The codecs.
const (
	Uncompressed = Compression(kafkawire.Uncompressed)
	Gzip         = Compression(kafkawire.Gzip)
	Snappy       = Compression(kafkawire.Snappy)
	LZ4          = Compression(kafkawire.LZ4)
	Zstd         = Compression(kafkawire.Zstd)
)

var compressionNames = []string{Uncompressed: "none", Gzip: "gzip", Snappy: "snappy", LZ4: "lz4", Zstd: "zstd"}

func (c Compression) String() string {
	if c > Zstd {
		return fmt.Sprintf("Compression(%d)", c)
	}
	return compressionNames[c]
}

// MarshalText returns the same text as String.
func (c Compression) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText takes a value of Kafka's compression.type.
func (c *Compression) UnmarshalText(text []byte) error {
	i := slices.Index(compressionNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(compressionNames, ", "))
	}
	*c = Compression(i)
	return nil
}

// A compressor is one codec's tables, and a buffer for its output. Checksums
// are left out where a codec allows, since the batch has its own.
type compressor struct {
	codec  kafkawire.Codec
	stream streamWriter
	zstd   *zstd.Encoder
	packed bytes.Buffer
}

type streamWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Compressors take up to megabytes, so there is one for each batch being compressed, not for each broker.
var compressors [Zstd + 1]sync.Pool

func borrowCompressor(c Compression) *compressor {
	if z, ok := compressors[c].Get().(*compressor); ok {
		return z
	}
	return &compressor{codec: kafkawire.Codec(c)}
}

func (z *compressor) giveBack() {
	if z.packed.Cap() <= 2*requestBytes {
		compressors[z.codec].Put(z)
	}
}

// compress returns bytes that are valid until the next call.
func (z *compressor) compress(plain []byte) ([]byte, error) {
	if err := z.prepare(); err != nil {
		return nil, err
	}
	z.packed.Reset()
	z.packed.Grow(len(plain) + len(plain)/4 + 1<<10) // more than any codec makes of it
	switch z.codec {
	case kafkawire.Snappy:
		return xerial.Encode(z.packed.AvailableBuffer(), plain), nil
	case kafkawire.Zstd:
		return z.zstd.EncodeAll(plain, z.packed.AvailableBuffer()), nil
	}
	z.stream.Reset(&z.packed)
	if _, err := z.stream.Write(plain); err != nil {
		return nil, err
	}
	err := z.stream.Close()
	return z.packed.Bytes(), err
}

func (z *compressor) prepare() (err error) {
	switch {
	case z.stream != nil || z.zstd != nil:
	case z.codec == kafkawire.Gzip:
		z.stream = gzip.NewWriter(nil)
	case z.codec == kafkawire.LZ4:
		// This is the algorithm of the Java client. Larger blocks gain little, and readers allocate their size.
		frame := lz4.NewWriter(nil)
		z.stream, err = frame, frame.Apply(lz4.CompressionLevelOption(lz4.CCompatFast),
			lz4.BlockSizeOption(lz4.Block256Kb), lz4.ChecksumOption(false))
	case z.codec == kafkawire.Zstd:
		z.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(256<<10), zstd.WithEncoderConcurrency(1))
	}
	return err
}
