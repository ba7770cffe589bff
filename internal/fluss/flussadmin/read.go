package flussadmin

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
)

const (
	notAFollower = -1
	fetchBytes   = 4 << 20
)

var errRemote = errors.New("the rows have been moved to remote storage, which cannot be read back")

// EndOffsets returns where each bucket of a table that can be read back ends.
func (a *Admin) EndOffsets(ctx context.Context, t *Table) ([]int64, error) {
	if _, err := newBatchReader(t); err != nil {
		return nil, err
	}
	const latest = 1
	l := &leaders{Admin: a, table: t}
	defer l.close()
	var ends []int64
	for bucket := range t.Buckets {
		request := flusswire.Message{}.Int(1, notAFollower).Int(2, latest).Int(3, t.info.ID).
			Bytes(5, protowire.AppendVarint(nil, uint64(bucket)))
		var end int64
		err := l.call(ctx, bucket, flusswire.ListOffsets, request, func(answer []byte) (err error) {
			end, err = decodeOffset(answer)
			return err
		})
		if err != nil {
			return nil, err
		}
		ends = append(ends, end)
	}
	return ends, nil
}

func decodeOffset(answer []byte) (int64, error) {
	var d flusswire.Decoder
	bucket := d.Open(answer).Get(1)
	if code := bucket.Get(2).Int32(); code != 0 {
		return 0, &flusswire.Error{Code: flusswire.Code(code)}
	}
	d.Require(bucket.Get(4).Present(), "it has no offset")
	offset := bucket.Get(4).Int()
	return offset, d.Err
}

// Read visits at least the rows from each bucket's offset in starts to its present end. Of a
// primary-key table it visits each upsert. visit must not keep the bytes.
func (a *Admin) Read(ctx context.Context, t *Table, starts []int64, visit func(bucket int, key, value []byte)) error {
	ends, err := a.EndOffsets(ctx, t)
	if err != nil {
		return err
	}
	reader, _ := newBatchReader(t) // EndOffsets has checked it
	l := &leaders{Admin: a, table: t}
	defer l.close()
	for bucket, offset := range starts {
		for offset < ends[bucket] {
			batches, err := l.fetch(ctx, bucket, offset)
			if err != nil {
				return err
			}
			for _, batch := range batches {
				if err := reader.read(batch, func(key, value []byte) { visit(bucket, key, value) }); err != nil {
					return fmt.Errorf("table %v, bucket %d, offset %d: %w", t.path, bucket, offset, err)
				}
				offset = batch.Next
			}
		}
	}
	return nil
}

// fetch returns at least one batch that ends after offset.
func (l *leaders) fetch(ctx context.Context, bucket int, offset int64) (batches []flussrow.LogBatch, err error) {
	place := flusswire.Message{}.Int(2, int64(bucket)).Int(3, offset).Int(4, fetchBytes)
	request := flusswire.Message{}.Int(1, notAFollower).Int(2, fetchBytes).
		Bytes(3, flusswire.Message{}.Int(1, l.table.info.ID).Int(2, 0).Bytes(4, place))
	var final error
	err = l.call(ctx, bucket, flusswire.FetchLog, request, func(answer []byte) (err error) {
		batches, err = decodeFetch(answer)
		if flusswire.CodeOf(err) != 0 {
			return err
		}
		final = err
		if err == nil && (len(batches) == 0 || batches[len(batches)-1].Next <= offset) {
			return fmt.Errorf("no rows at offset %d", offset) // a new leader may have yet to commit them
		}
		return nil
	})
	return batches, errors.Join(err, final)
}

func decodeFetch(answer []byte) (batches []flussrow.LogBatch, err error) {
	var d flusswire.Decoder
	bucket := d.Open(answer).Get(1).Get(2)
	if code := bucket.Get(3).Int32(); code != 0 {
		return nil, &flusswire.Error{Code: flusswire.Code(code)}
	}
	if bucket.Get(7).Present() {
		return nil, errRemote
	}
	records := bucket.Get(8).Bytes()
	for {
		var batch flussrow.LogBatch
		batch, records, err = flussrow.CutLogBatch(records)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return batches, d.Err
		} else if err != nil {
			return nil, err
		}
		batches = append(batches, batch)
	}
}
