package main

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"
)

// A segmentioProducer is kafka-go's Writer, which has no idempotence.
type segmentioProducer struct {
	writer  *kafka.Writer
	results *tally
	room    semaphore
}

func openSegmentio(t trial, results *tally) (producer, error) {
	p := &segmentioProducer{results: results, room: newSemaphore(t)}
	p.writer = &kafka.Writer{
		Addr: kafka.TCP(t.Seed), Topic: t.Topic, Balancer: kafka.Murmur2Balancer{}, RequiredAcks: kafka.RequireAll,
		Async: true, BatchSize: max(cap(p.room)/t.Partitions/2, 1), BatchTimeout: max(t.Linger, time.Nanosecond), // 0 would mean 1 s
		Completion: func(messages []kafka.Message, err error) {
			for range messages {
				<-p.room
				results.note(err)
			}
		},
	}
	return p, p.writer.Compression.UnmarshalText([]byte(t.Codec))
}

func (p *segmentioProducer) sender() (send func(key, value []byte), done func()) {
	return func(key, value []byte) {
		p.room <- struct{}{}
		if err := p.writer.WriteMessages(context.Background(), kafka.Message{Key: key, Value: value}); err != nil {
			p.results.note(err)
		}
	}, func() {}
}

func (p *segmentioProducer) close() { _ = p.writer.Close() }
