package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/prefetch"
	"github.com/sluice/sluice/messages"
)

// Where the fields of a record batch's header are. The base offset, at 0, is the broker's to fill in.
const (
	atLength        = 8
	atLeaderEpoch   = 12
	atMagic         = 16
	atCRC           = 17
	atAttributes    = 21
	atLastDelta     = 23
	atBaseTime      = 27
	atMaxTime       = 35
	atProducerID    = 43
	atProducerEpoch = 51
	atSequence      = 53
	atCount         = 57

	batchHeaderBytes = 61
)

const (
	batchMagic = 2
	// transactionalAttribute shares a batch's attributes with its codec.
	transactionalAttribute = 1 << 4
	// nullVarint is a length of -1.
	nullVarint = 1
	// recordOverhead is the most that a record takes besides its key, value and headers: four lengths
	// or counts within largestRequest, the attributes, any time delta, and a delta within batchRecords.
	recordOverhead = 4*4 + 1 + binary.MaxVarintLen64 + 3
)

var be, castagnoli = binary.BigEndian, crc32.MakeTable(crc32.Castagnoli)

// noIdentity is how a batch says that its producer is not idempotent.
var noIdentity = driver.Identity{ID: -1, Epoch: -1}

// Encode writes a record batch, all but the fields of its header that depend on compression.
func (e *encoder) Encode(b *driver.Batch) error {
	buf := append(b.Data, make([]byte, batchHeaderBytes)...)
	baseTime := timestampOf(b.Records[0], b.Stamps[0])
	maxTime := baseTime
	for i, r := range b.Records {
		prefetch.Contents(b.Records, i)
		timestamp := timestampOf(r, b.Stamps[i])
		maxTime = max(maxTime, timestamp)
		buf = appendRecord(buf, r, timestamp-baseTime, int64(i))
	}

	identity, sequence := b.Identity, b.Sequence
	if !identity.Valid {
		identity, sequence = noIdentity, -1
	}

	be.PutUint32(buf[atLeaderEpoch:], ^uint32(0))
	buf[atMagic] = batchMagic
	be.PutUint32(buf[atLastDelta:], uint32(len(b.Records)-1))
	be.PutUint64(buf[atBaseTime:], uint64(baseTime))
	be.PutUint64(buf[atMaxTime:], uint64(maxTime))
	be.PutUint64(buf[atProducerID:], uint64(identity.ID))
	be.PutUint16(buf[atProducerEpoch:], uint16(identity.Epoch))
	be.PutUint32(buf[atSequence:], uint32(sequence))
	be.PutUint32(buf[atCount:], uint32(len(b.Records)))
	b.Data = buf
	return nil
}

func (e *encoder) Compress(b *driver.Batch) error {
	var attributes uint16
	if e.transactionalID != nil {
		attributes = transactionalAttribute
	}
	if e.compression != Uncompressed {
		z, records := borrowCompressor(e.compression), b.Data[batchHeaderBytes:]
		defer z.giveBack()
		packed, err := z.compress(records)
		if err != nil {
			return err
		}
		if len(packed) < len(records) { // otherwise a full batch could outgrow the broker's limit
			b.Data = append(b.Data[:batchHeaderBytes], packed...)
			attributes |= uint16(z.codec)
		}
	}
	be.PutUint16(b.Data[atAttributes:], attributes)
	be.PutUint32(b.Data[atLength:], uint32(len(b.Data)-atLeaderEpoch))
	be.PutUint32(b.Data[atCRC:], crc32.Checksum(b.Data[atAttributes:], castagnoli))
	return nil
}

func appendRecord(buf []byte, r *messages.Record, timeDelta, offsetDelta int64) []byte {
	key, value := r.Key, valueOf(r)
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		prefixedSize(len(key)) + prefixedSize(len(value)) + varintSize(int64(len(r.Fields)))
	for i := range r.Fields {
		size += headerSize(&r.Fields[i])
	}

	buf = binary.AppendVarint(buf, int64(size))
	buf = append(buf, 0) // A record has no attributes.
	buf = binary.AppendVarint(buf, timeDelta)
	buf = binary.AppendVarint(buf, offsetDelta)
	buf = append(binary.AppendVarint(buf, nullableLength(key)), key...)
	buf = append(binary.AppendVarint(buf, nullableLength(value)), value...)
	buf = binary.AppendVarint(buf, int64(len(r.Fields)))
	for i := range r.Fields {
		buf = appendHeader(buf, &r.Fields[i])
	}
	return buf
}

func appendHeader(buf []byte, header *messages.Field) []byte {
	buf = append(binary.AppendVarint(buf, int64(len(header.Name))), header.Name...)
	if header.Kind() == messages.KindNull {
		return append(buf, nullVarint)
	}
	value := header.Text()
	return append(binary.AppendVarint(buf, int64(len(value))), value...)
}

func headerSize(header *messages.Field) int {
	return prefixedSize(len(header.Name)) + prefixedSize(len(header.Text()))
}

// valueOf returns nil for a tombstone.
func valueOf(r *messages.Record) []byte {
	if r.Op == messages.Delete {
		return nil
	}
	return r.Value
}

func timestampOf(r *messages.Record, accepted int64) int64 {
	if r.Timestamp.IsZero() {
		return accepted
	}
	return r.Timestamp.UnixMilli()
}

func nullableLength(b []byte) int64 {
	if b == nil {
		return -1
	}
	return int64(len(b))
}

// prefixedSize is the size of n bytes after their length. Null takes as much as empty.
func prefixedSize(n int) int { return varintSize(int64(n)) + n }

func varintSize(n int64) int {
	zigzag := uint64(n<<1 ^ n>>63)
	return (bits.Len64(zigzag|1)*9 + 64) >> 6 // sevenths, rounded up, without dividing
}
