package main

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzProducer struct {
	client  *kgo.Client
	topic   string
	results *tally
	records *sync.Pool // nil for a new record each time
}

func openFranz(pooled bool) opener {
	return func(t trial, results *tally) (producer, error) {
		codecs := map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}
		opts := []kgo.Opt{kgo.SeedBrokers(t.Seed), kgo.ProducerLinger(t.Linger), kgo.ProducerBatchCompression(codecs[t.Codec])}
		if t.Buffer > 0 {
			opts = append(opts, kgo.MaxBufferedRecords(t.Buffer))
		}
		client, err := kgo.NewClient(opts...)
		p := &franzProducer{client: client, topic: t.Topic, results: results}
		if pooled {
			p.records = &sync.Pool{New: func() any { return &kgo.Record{Topic: t.Topic} }}
		}
		return p, err
	}
}

func (p *franzProducer) sender() (send func(key, value []byte), done func()) {
	ctx := context.Background()
	if p.records == nil {
		finish := func(_ *kgo.Record, err error) { p.results.note(err) }
		return func(key, value []byte) {
			p.client.Produce(ctx, &kgo.Record{Topic: p.topic, Key: key, Value: value}, finish)
		}, func() {}
	}
	finish := func(r *kgo.Record, err error) {
		p.records.Put(r)
		p.results.note(err)
	}
	return func(key, value []byte) {
		r := p.records.Get().(*kgo.Record)
		r.Key, r.Value, r.Timestamp = key, value, time.Time{}
		p.client.Produce(ctx, r, finish)
	}, func() {}
}

func (p *franzProducer) close() { p.client.Close() }
