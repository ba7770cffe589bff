package flussrow

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sluice/sluice/messages"
)

// A LogBatch is a batch as a server stores it.
type LogBatch struct {
	Header
	// Next is the offset after the batch.
	Next int64
	// AppendOnly is false in the changelog of a primary-key table.
	AppendOnly bool
	Payload    []byte
}

var errChecksum = errors.New("a batch does not match its checksum")

// CutLogBatch returns the first batch of data and what follows it. A fetch may
// end in the middle of a batch, and then the error is io.ErrUnexpectedEOF.
func CutLogBatch(data []byte) (b LogBatch, rest []byte, err error) {
	if len(data) < logHeader || len(data) < logMagic+int(le.Uint32(data[logLength:])) {
		return b, nil, io.ErrUnexpectedEOF
	}
	size := logMagic + int(le.Uint32(data[logLength:]))
	batch, rest := data[:size], data[size:]
	switch {
	case data[logMagic] > 1:
		return b, nil, fmt.Errorf("batches of version %d are not supported", data[logMagic])
	case size < logHeader || le.Uint32(batch[logCRC:]) != crc32.Checksum(batch[logSchema:], castagnoli):
		return b, nil, errChecksum
	}
	b = LogBatch{
		Header: Header{
			Schema: int16(le.Uint16(batch[logSchema:])), Writer: int64(le.Uint64(batch[logWriter:])),
			Sequence: int32(le.Uint32(batch[logSequence:])), Records: int32(le.Uint32(batch[logCount:])),
		},
		Next:       int64(le.Uint64(batch)) + int64(le.Uint32(batch[logLastDelta:])) + 1,
		AppendOnly: batch[logAttributes]&appendOnly != 0,
		Payload:    batch[logHeader:],
	}
	var d decoder
	if batch[logMagic] == 1 {
		d.take(&b.Payload, d.fixed(&b.Payload, lengthBytes)) // statistics
	}
	if d.corrupt || b.Records < 0 {
		return b, nil, ErrCorrupt
	}
	return b, rest, nil
}

// DecodeLogRecords visits the rows in the payload of a batch that is not Arrow, each with its kind of change.
func (t *Type) DecodeLogRecords(payload []byte, format Format, visit func(change byte, row []messages.Field)) error {
	d := decoder{format: format}
	for len(payload) > 0 {
		record := d.take(&payload, d.fixed(&payload, lengthBytes))
		change := byte(d.fixed(&record, 1))
		row := d.row(t, record)
		if d.corrupt {
			return ErrCorrupt
		}
		visit(change, row)
	}
	return nil
}
