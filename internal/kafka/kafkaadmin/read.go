package kafkaadmin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

const (
	fetchBytes          = 8 << 20
	fetchPartitionBytes = 2 << 20

	batchPrefixBytes = 12 // the base offset, then the length of the rest
	codecBits        = 0x07
	transactionalBit = 0x10
	controlBit       = 0x20
)

var errNoProgress = errors.New("the brokers have no more records")

// Read calls each for the records of every partition p from offset from[p] up to, but not
// including, to[p], in order within a partition. key and value are valid during the call only.
func (a *Admin) Read(ctx context.Context, topic string, from, to []int64, each func(partition int, offset int64, key, value []byte)) error {
	if len(from) != len(to) {
		return fmt.Errorf("read topic %q: %d first offsets for %d last ones", topic, len(from), len(to))
	}
	r := reading{admin: a, topic: topic, next: slices.Clone(from), to: to, each: each}
	for r.left() > 0 {
		if err := persist(ctx, func() error { return r.advance(ctx) }); err != nil {
			return fmt.Errorf("read topic %q: %w", topic, err)
		}
	}
	return nil
}

// A reading is one call of Read, and how far it has got.
type reading struct {
	admin    *Admin
	topic    string
	next, to []int64
	each     func(partition int, offset int64, key, value []byte)
	inflater inflater
}

func (r *reading) left() (offsets int64) {
	for p := range r.next {
		offsets += max(r.to[p]-r.next[p], 0)
	}
	return offsets
}

// advance fetches once from each leader.
func (r *reading) advance(ctx context.Context) error {
	leaders, _, err := r.admin.leaders(ctx, r.topic)
	if err != nil {
		return err
	}
	before := r.left()
	for addr, partitions := range leaders {
		if err := r.fetch(ctx, addr, partitions); err != nil {
			return err
		}
	}
	if r.left() == before {
		return errNoProgress
	}
	return nil
}

func (r *reading) fetch(ctx context.Context, addr string, partitions []int32) error {
	wanted := kmsg.FetchRequestTopic{Topic: r.topic}
	for _, number := range partitions {
		if int(number) < len(r.next) && r.next[number] < r.to[number] {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = number, r.next[number], fetchPartitionBytes
			wanted.Partitions = append(wanted.Partitions, p)
		}
	}
	if len(wanted.Partitions) == 0 {
		return nil
	}
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.Topics = fetchBytes, []kmsg.FetchRequestTopic{wanted}
	if r.admin.ReadCommitted {
		req.IsolationLevel = 1
	}
	resp, err := call[*kmsg.FetchResponse](ctx, r.admin, addr, req)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := checkPartition(p.Partition, len(r.next), p.ErrorCode); err != nil {
				return err
			}
			if err := r.deliverLog(int(p.Partition), p.RecordBatches, p.AbortedTransactions); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", p.Partition, r.next[p.Partition], err)
			}
		}
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// deliverLog passes over each aborted transaction, from its first offset to its producer's next marker.
func (r *reading) deliverLog(partition int, log []byte, aborted []abortedTransaction) error {
	for len(log) >= batchPrefixBytes {
		size := batchPrefixBytes + int(binary.BigEndian.Uint32(log[batchPrefixBytes-4:]))
		if size > len(log) {
			break // a broker cuts the last batch off at the size limit
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(log[:size]); err != nil {
			return fmt.Errorf("%w: %w", kafkawire.ErrMalformed, err)
		}
		isOfBatch := func(t abortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.FirstOffset
		}
		switch {
		case batch.Magic != 2:
			return fmt.Errorf("%w: the batch is of an old format", errors.ErrUnsupported)
		case batch.Attributes&controlBit != 0:
			aborted = slices.DeleteFunc(aborted, isOfBatch)
		case batch.Attributes&transactionalBit == 0 || !slices.ContainsFunc(aborted, isOfBatch):
			if err := r.deliverBatch(partition, &batch); err != nil {
				return err
			}
		}
		// Compaction and transactions leave offsets without a record.
		r.next[partition] = max(r.next[partition], batch.FirstOffset+int64(batch.LastOffsetDelta)+1)
		log = log[size:]
	}
	return nil
}

func (r *reading) deliverBatch(partition int, batch *kmsg.RecordBatch) error {
	records, err := r.inflater.inflate(kafkawire.Codec(batch.Attributes&codecBits), batch.Records)
	if err != nil {
		return fmt.Errorf("%w: %w", kafkawire.ErrMalformed, err)
	}
	var record kmsg.Record
	for rest := records; len(rest) > 0; {
		length, lengthBytes := kbin.Varint(rest)
		size := lengthBytes + int(length)
		if lengthBytes <= 0 || length < 0 || size > len(rest) || record.UnsafeReadFrom(rest[:size]) != nil {
			return fmt.Errorf("%w: a record is cut short", kafkawire.ErrMalformed)
		}
		if offset := batch.FirstOffset + int64(record.OffsetDelta); r.next[partition] <= offset && offset < r.to[partition] {
			r.each(partition, offset, record.Key, record.Value)
		}
		rest = rest[size:]
	}
	return nil
}
