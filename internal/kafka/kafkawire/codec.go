package kafkawire

// A Codec is how the records of a batch are compressed, as its attributes number it.
type Codec uint8

// The codecs.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)
