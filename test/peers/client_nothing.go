package main

import (
	"context"

	"github.com/sluice/sluice"
)

// openNothing returns a producer that runs the load as it is run for Sluice, through the same
// pools and channels, but gives each record its result at once. It shows what the load itself costs.
func openNothing(t trial, results *tally) (producer, error) {
	return newSluiceProducer(t, nothing{}, results), nil
}

type nothing struct{}

func (nothing) Send(_ context.Context, r *sluice.Record, done func(sluice.Result), _ ...sluice.CallOption) error {
	done(sluice.Result{Record: r, Outcome: sluice.Applied})
	return nil
}

func (nothing) Stream(_ context.Context, in <-chan *sluice.Record, _ ...sluice.CallOption) <-chan sluice.Result {
	out := make(chan sluice.Result, 256)
	go func() {
		for r := range in {
			out <- sluice.Result{Record: r, Outcome: sluice.Applied}
		}
	}()
	return out
}

func (nothing) StreamBatches(_ context.Context, in <-chan []*sluice.Record, _ ...sluice.CallOption) <-chan []sluice.Result {
	out := make(chan []sluice.Result)
	go func() {
		for records := range in {
			results := make([]sluice.Result, len(records))
			for i, r := range records {
				results[i].Record, results[i].Outcome = r, sluice.Applied
			}
			out <- results
		}
	}()
	return out
}

func (nothing) Close(context.Context) error { return nil }
