package main

import (
	"context"
	"sync"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

// sliceLength is how many records go into one slice of StreamBatches.
const sliceLength = 64

// A sluiceClient is the part of sluice.Client that the loads use.
type sluiceClient interface {
	Send(context.Context, *sluice.Record, func(sluice.Result), ...sluice.CallOption) error
	Stream(context.Context, <-chan *sluice.Record, ...sluice.CallOption) <-chan sluice.Result
	StreamBatches(context.Context, <-chan []*sluice.Record, ...sluice.CallOption) <-chan []sluice.Result
	Close(context.Context) error
}

type sluiceProducer struct {
	trial
	client  sluiceClient
	results *tally
	// records are pooled, as they are for the cheaper franz-go.
	records sync.Pool
	singles chan *sluice.Record
	// StreamBatches takes slices of records, so they are pooled by the slice.
	slices, spare chan []*sluice.Record
}

func openSluice(t trial, results *tally) (producer, error) {
	opts := []sluice.Option{sluice.WithLinger(t.Linger)}
	if t.Buffer > 0 {
		// Senders share three quarters of the limit, and a stream gets one quarter.
		bytes := int64(t.Buffer * (320 + keyBytes + t.ValueBytes))
		if bytes *= 4; t.API == "Send" {
			bytes /= 3
		}
		opts = append(opts, sluice.WithMemoryLimit(max(bytes, 1<<20)))
	}
	ctx, config := context.Background(), kafka.Config{Seeds: []string{t.Seed}}
	if err := config.Compression.UnmarshalText([]byte(t.Codec)); err != nil {
		return nil, err
	}
	client, err := sluice.Open(ctx, kafka.New(config), opts...)
	if err != nil {
		return nil, err
	}
	return newSluiceProducer(t, client, results), nil
}

func newSluiceProducer(t trial, client sluiceClient, results *tally) *sluiceProducer {
	ctx, p := context.Background(), &sluiceProducer{trial: t, client: client, results: results}
	switch t.API {
	case "Stream":
		p.singles = make(chan *sluice.Record, 4096)
		go func() {
			for r := range client.Stream(ctx, p.singles) {
				p.finish(r)
			}
		}()
	case "StreamBatches":
		p.slices, p.spare = make(chan []*sluice.Record, 4096/sliceLength), make(chan []*sluice.Record, 4096)
		go p.recycle(client.StreamBatches(ctx, p.slices))
	}
	return p
}

func (p *sluiceProducer) record(key, value []byte) *sluice.Record {
	r, pooled := p.records.Get().(*sluice.Record)
	if !pooled {
		r = &sluice.Record{Table: p.Topic}
	}
	r.Key, r.Value = key, value
	return r
}

func (p *sluiceProducer) finish(r sluice.Result) {
	p.records.Put(r.Record)
	p.results.note(r.Err)
}

func (p *sluiceProducer) recycle(results <-chan []sluice.Result) {
	slice := make([]*sluice.Record, 0, sliceLength)
	for rs := range results {
		for i := range rs {
			p.results.note(rs[i].Err)
			if slice = append(slice, rs[i].Record); len(slice) == sliceLength {
				p.spare <- slice
				slice = make([]*sluice.Record, 0, sliceLength)
			}
		}
	}
}

func (p *sluiceProducer) slice() []*sluice.Record {
	select {
	case slice := <-p.spare:
		return slice
	default:
		slice := make([]*sluice.Record, sliceLength)
		for i := range slice {
			slice[i] = &sluice.Record{Table: p.Topic}
		}
		return slice
	}
}

func (p *sluiceProducer) sender() (send func(key, value []byte), done func()) {
	switch p.API {
	case "Stream":
		return func(key, value []byte) { p.singles <- p.record(key, value) }, func() {}
	case "StreamBatches":
		slice, n := p.slice(), 0
		return func(key, value []byte) {
			slice[n].Key, slice[n].Value = key, value
			if n++; n == sliceLength {
				p.slices <- slice
				slice, n = p.slice(), 0
			}
		}, func() { p.slices <- slice[:n] }
	default:
		ctx, finish := context.Background(), p.finish
		return func(key, value []byte) {
			if err := p.client.Send(ctx, p.record(key, value), finish); err != nil {
				p.results.note(err)
			}
		}, func() {}
	}
}

func (p *sluiceProducer) close() { _ = p.client.Close(context.Background()) }
