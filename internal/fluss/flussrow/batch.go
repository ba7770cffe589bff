package flussrow

import (
	"encoding/binary"
	"hash/crc32"
)

// A Header is what a batch says about its records.
type Header struct {
	Schema   int16
	Writer   int64
	Sequence int32
	Records  int32
}

// Where the fields of a log batch's header are. The base offset and the timestamp are the server's to fill in.
const (
	logLength     = 8
	logMagic      = 12
	logCRC        = 21
	logSchema     = 25
	logAttributes = 27
	logLastDelta  = 28
	logWriter     = 32
	logSequence   = 40
	logCount      = 44
	logHeader     = 48

	appendOnly = 1
)

// Where the fields of a KV batch's header are.
const (
	kvCRC      = 5
	kvSchema   = 9
	kvWriter   = 12
	kvSequence = 20
	kvCount    = 24
	kvHeader   = 28
)

// RecordRoom is the most that a record takes in a batch, besides its key and its row.
const RecordRoom = lengthBytes + binary.MaxVarintLen32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// BeginLogBatch leaves room for the header, which SealLogBatch fills in.
func BeginLogBatch(buf []byte) []byte { return appendZeros(buf, logHeader) }

// AppendLogRecord appends a row to a log batch that is not Arrow.
func (t *Type) AppendLogRecord(buf []byte, row []Value, format Format) []byte {
	const changeAppend = 0
	return sized(t.AppendRow(append(appendZeros(buf, lengthBytes), changeAppend), row, format), len(buf))
}

// SealLogBatch completes a batch.
func SealLogBatch(batch []byte, h Header) {
	le.PutUint32(batch[logLength:], uint32(len(batch)-logMagic))
	le.PutUint16(batch[logSchema:], uint16(h.Schema))
	batch[logAttributes] = appendOnly
	le.PutUint32(batch[logLastDelta:], uint32(h.Records-1))
	le.PutUint64(batch[logWriter:], uint64(h.Writer))
	le.PutUint32(batch[logSequence:], uint32(h.Sequence))
	le.PutUint32(batch[logCount:], uint32(h.Records))
	le.PutUint32(batch[logCRC:], crc32.Checksum(batch[logSchema:], castagnoli))
}

// BeginKVBatch leaves room for the header, which SealKVBatch fills in.
func BeginKVBatch(buf []byte) []byte { return appendZeros(buf, kvHeader) }

// AppendKVRecord appends a row under its key. A nil row is a delete.
func (t *Type) AppendKVRecord(buf, key []byte, row []Value, format Format) []byte {
	start := len(buf)
	buf = append(binary.AppendUvarint(appendZeros(buf, lengthBytes), uint64(len(key))), key...)
	if row != nil {
		buf = t.AppendRow(buf, row, format)
	}
	return sized(buf, start)
}

// SealKVBatch completes a batch.
func SealKVBatch(batch []byte, h Header) {
	sized(batch, 0)
	le.PutUint16(batch[kvSchema:], uint16(h.Schema))
	le.PutUint64(batch[kvWriter:], uint64(h.Writer))
	le.PutUint32(batch[kvSequence:], uint32(h.Sequence))
	le.PutUint32(batch[kvCount:], uint32(h.Records))
	le.PutUint32(batch[kvCRC:], crc32.Checksum(batch[kvSchema:], castagnoli))
}

// sized writes at start how many bytes follow that word.
func sized(buf []byte, start int) []byte {
	le.PutUint32(buf[start:], uint32(len(buf)-start-lengthBytes))
	return buf
}

// SplitValue takes apart what a lookup found.
func SplitValue(value []byte) (schema int16, row []byte, err error) {
	if len(value) < 2 {
		return 0, nil, ErrCorrupt
	}
	return int16(le.Uint16(value)), value[2:], nil
}
