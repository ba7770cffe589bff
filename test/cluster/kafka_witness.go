package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// KafkaRecord is a record as the Java consumer saw it. A null key or value is nil; an empty one is not.
type KafkaRecord struct {
	Partition  int32
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
	Headers    []KafkaHeader
}

// KafkaHeader is one header of a record. A null value is nil.
type KafkaHeader struct {
	Key   string
	Value []byte
}

// Consume reads a topic from its start to its present end with the official Java consumer, which
// shares no code with any Go client. Partitions are interleaved, each in order of offset.
func (k *Kafka) Consume(ctx context.Context, topic string) ([]KafkaRecord, error) {
	return k.consume(ctx, "consume", topic)
}

// ConsumeCommitted is like [Kafka.Consume] with read_committed. It waits for the transactions that are open now to end.
func (k *Kafka) ConsumeCommitted(ctx context.Context, topic string) ([]KafkaRecord, error) {
	return k.consume(ctx, "consume-committed", topic)
}

func (k *Kafka) consume(ctx context.Context, command, topic string) ([]KafkaRecord, error) {
	output, err := k.askWitness(ctx, command, topic, nil)
	if err != nil {
		return nil, err
	}
	var records []KafkaRecord
	for output.more() {
		records = append(records, readKafkaRecord(output))
	}
	return records, output.err
}

// JavaPartitions writes one record for each key with the official Java producer, and returns the
// partition that each went to. The records stay in the topic, with empty values.
func (k *Kafka) JavaPartitions(ctx context.Context, topic string, keys [][]byte) ([]int32, error) {
	var input []byte
	for _, key := range keys {
		input = appendJavaBytes(input, key)
	}
	output, err := k.askWitness(ctx, "produce", topic, input)
	if err != nil {
		return nil, err
	}
	partitions := make([]int32, len(keys))
	for i := range partitions {
		partitions[i] = output.int32()
	}
	return partitions, output.err
}

func (k *Kafka) askWitness(ctx context.Context, command, topic string, input []byte) (*javaReader, error) {
	witness, err := compileJava(ctx, "KafkaWitness", k.classpath)
	if err != nil {
		return nil, err
	}
	output, err := witness.output(ctx, input, command, strings.Join(k.Seeds(), ","), topic)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", command, topic, err)
	}
	return &javaReader{data: output}, nil
}

func readKafkaRecord(r *javaReader) KafkaRecord {
	record := KafkaRecord{
		Partition: r.int32(),
		Offset:    r.int64(),
		Timestamp: time.UnixMilli(r.int64()),
		Key:       r.bytes(),
		Value:     r.bytes(),
	}
	for range r.int32() {
		record.Headers = append(record.Headers, KafkaHeader{Key: string(r.bytes()), Value: r.bytes()})
	}
	return record
}
