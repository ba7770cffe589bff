package main

import (
	"github.com/IBM/sarama"
)

type saramaProducer struct {
	producer sarama.AsyncProducer
	topic    string
	room     semaphore
}

// A semaphore bounds the records of a client that has no bound of its own.
type semaphore chan struct{}

// defaultBuffer is franz-go's, for those clients.
const defaultBuffer = 50_000

func newSemaphore(t trial) semaphore {
	if t.Buffer == 0 {
		return make(semaphore, defaultBuffer)
	}
	return make(semaphore, t.Buffer)
}

func openSarama(t trial, results *tally) (producer, error) {
	config := sarama.NewConfig()
	config.Version, config.Net.MaxOpenRequests = sarama.V2_1_0_0, 1 // idempotence allows no more
	config.Producer.Idempotent, config.Producer.RequiredAcks = true, sarama.WaitForAll
	config.Producer.Return.Successes, config.Producer.Flush.Frequency = true, t.Linger
	if t.Linger > 0 {
		config.Producer.Flush.Bytes = 512 << 10
	}
	if err := config.Producer.Compression.UnmarshalText([]byte(t.Codec)); err != nil {
		return nil, err
	}
	async, err := sarama.NewAsyncProducer([]string{t.Seed}, config)
	if err != nil {
		return nil, err
	}
	p := &saramaProducer{producer: async, topic: t.Topic, room: newSemaphore(t)}
	go func() {
		for range async.Successes() {
			<-p.room
			results.note(nil)
		}
	}()
	go func() {
		for failure := range async.Errors() {
			<-p.room
			results.note(failure)
		}
	}()
	return p, nil
}

func (p *saramaProducer) sender() (send func(key, value []byte), done func()) {
	return func(key, value []byte) {
		p.room <- struct{}{}
		p.producer.Input() <- &sarama.ProducerMessage{Topic: p.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
	}, func() {}
}

func (p *saramaProducer) close() { p.producer.AsyncClose() }
