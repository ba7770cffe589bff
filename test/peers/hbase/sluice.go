package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/test/peers/profile"
)

type sluicePeer struct {
	ctx    context.Context
	client *sluice.Client
	keys   [][]byte
	value  []byte
}

// openSluice opens a client with the default options, and writes every row once.
func openSluice(ctx context.Context, driver drivers.Driver) (*sluicePeer, error) {
	client, err := sluice.Open(ctx, driver)
	if err != nil {
		return nil, err
	}
	p := &sluicePeer{ctx: ctx, client: client, value: make([]byte, valueSize)}
	for i := range rows {
		p.keys = append(p.keys, rowKey(i))
	}
	return p, p.put(rows, func(i int) int { return i })
}

func (p *sluicePeer) round(kind string, count int) (_ cost, err error) {
	allocated, began, spent := profile.Allocations(), time.Now(), profile.CPUTime()
	if kind == "put" {
		err = p.put(count, func(int) int { return rand.N(rows) })
	} else {
		err = p.get(count)
	}
	return cost{time.Since(began), profile.CPUTime() - spent, profile.Allocations() - allocated}, err
}

func (p *sluicePeer) put(count int, row func(i int) int) error {
	before := p.client.Stats().Applied
	var puts []sluice.Record
	for i := range count {
		if i%keysPerGet == 0 { // so that the allocations counted are the client's
			puts = make([]sluice.Record, 0, keysPerGet)
		}
		puts = append(puts, sluice.Record{Table: table, Key: p.keys[row(i)], Value: p.value})
		if err := p.client.Send(p.ctx, &puts[len(puts)-1], nil); err != nil {
			return err
		}
	}
	if err := p.client.Flush(p.ctx); err != nil {
		return err
	}
	if applied := p.client.Stats().Applied - before; applied != int64(count) {
		return fmt.Errorf("%d of %d puts were applied", applied, count)
	}
	return nil
}

func (p *sluicePeer) get(count int) error {
	var callers errgroup.Group
	callers.SetLimit(getCallers)
	for range count / keysPerGet {
		callers.Go(p.multiGet)
	}
	return callers.Wait()
}

func (p *sluicePeer) multiGet() error {
	records, gets := make([]sluice.Record, keysPerGet), make([]*sluice.Record, keysPerGet)
	for i := range gets {
		records[i] = sluice.Record{Table: table, Op: sluice.Get, Key: p.keys[rand.N(rows)]}
		gets[i] = &records[i]
	}
	for _, result := range p.client.Do(p.ctx, gets) {
		if len(result.Value) != valueSize {
			return fmt.Errorf("a get returned %d bytes: %w", len(result.Value), result.Err)
		}
	}
	return nil
}
