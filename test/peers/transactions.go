package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/cluster"
)

const (
	callRecords = 3
	callTopic   = "calls"
	// warmCalls is how long each client runs before it is measured, which warms the broker too.
	warmCalls = 3 * time.Second
)

// An atomicCall writes one record for each key, all or none, and returns once they are committed.
type atomicCall func(ctx context.Context, keys [][]byte) error

// compareTransactions measures atomic calls on a real broker of each transaction protocol.
func compareTransactions() error {
	fmt.Println("| Kafka | Goroutines | Sluice, calls/s | franz-go, calls/s | Ratio |")
	fmt.Println("|---|---|---|---|---|")
	return errors.Join(compareTransactionsOn(cluster.DefaultKafkaVersion), compareTransactionsOn("3.9.1"))
}

func compareTransactionsOn(version string) error {
	ctx := context.Background()
	broker, err := cluster.StartKafka(ctx, cluster.KafkaConfig{Version: version})
	if err != nil {
		return err
	}
	defer func() { _ = broker.Close() }()
	if err := broker.CreateTopic(ctx, callTopic, 16, 1, nil); err != nil {
		return err
	}
	ours, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: broker.Seeds(), TransactionalID: "sluice"}))
	if err != nil {
		return err
	}
	defer func() { _ = ours.Close(ctx) }()
	theirs, err := kgo.NewClient(kgo.SeedBrokers(broker.Seeds()...), kgo.TransactionalID("franz-go"),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer theirs.Close()

	calls := []atomicCall{sluiceCall(ours), franzCall(theirs)}
	for _, call := range calls {
		if _, err := repeatCall(call, 64, warmCalls); err != nil {
			return err
		}
	}
	for _, goroutines := range []int{64, 1} {
		measured := make([][]measurement, len(calls))
		for round := range *rounds * len(calls) {
			m, err := repeatCall(calls[round%len(calls)], goroutines, brokerTrial)
			if err != nil {
				return err
			}
			measured[round%len(calls)] = append(measured[round%len(calls)], m)
		}
		rate := func(m measurement) float64 { return float64(m.Records) / callRecords / m.Wall.Seconds() }
		a, b := median(measured[0], rate), median(measured[1], rate)
		fmt.Printf("| %s | %d | %.0f | %.0f | %.2f |\n", version, goroutines, a, b, a/b)
	}
	return nil
}

var callValue = slices.Repeat([]byte{'v'}, 100)

func sluiceCall(client *sluice.Client) atomicCall {
	return func(ctx context.Context, keys [][]byte) error {
		var records []*sluice.Record
		for _, key := range keys {
			records = append(records, &sluice.Record{Table: callTopic, Key: key, Value: callValue})
		}
		return client.Do(ctx, records, sluice.Atomic())[0].Err
	}
}

// franzCall takes a lock, because a producer has one transaction at a time.
func franzCall(client *kgo.Client) atomicCall {
	var mu sync.Mutex
	return func(ctx context.Context, keys [][]byte) error {
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: callTopic, Key: key, Value: callValue})
		}
		mu.Lock()
		defer mu.Unlock()
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		return client.EndTransaction(ctx, kgo.TryCommit)
	}
}

// repeatCall has each goroutine make one call after another until the time is over.
func repeatCall(call atomicCall, goroutines int, length time.Duration) (measurement, error) {
	var records atomic.Int64
	callers, ctx := errgroup.WithContext(context.Background())
	start := time.Now()
	for range goroutines {
		callers.Go(func() (err error) {
			for err == nil && time.Since(start) < length {
				keys := make([][]byte, callRecords)
				for i := range keys {
					keys[i] = strconv.AppendInt(nil, records.Add(1), 10)
				}
				err = call(ctx, keys)
			}
			return err
		})
	}
	err := callers.Wait()
	return measurement{Records: records.Load(), Wall: time.Since(start)}, err
}
