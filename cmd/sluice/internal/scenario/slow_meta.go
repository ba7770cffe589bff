package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

const (
	regions     = 1000
	callers     = 64
	keysPerCall = 500
	callBudget  = time.Second
)

var slowMeta = Scenario{
	Name:   "slow-meta",
	volume: volume{rate: 500, size: 256},
	setUp: func(v volume) string {
		return "1,000 regions, cold cache; a lookup takes 200 ms and returns at most 32 regions, 4 at a time; " +
			"64 callers each make a 500-key multi-get every second, with a 1 s budget; " + v.String() + " for a cached table"
	},
	nodes:  3,
	tables: map[string]embedded.TableConfig{"cold": {SplitKeys: rowKeys()[1:]}, "cached": {Buckets: 8}},
	script: playSlowMeta,
}

// rowKeys returns the key of each region's only row, which is also its value.
func rowKeys() (keys [][]byte) {
	for region := range regions {
		keys = append(keys, fmt.Appendf(nil, "row-%04d", region))
	}
	return keys
}

func playSlowMeta(r *run) error {
	if err := fillRegions(r); err != nil {
		return err
	}
	if err := r.open(); err != nil {
		return err
	}
	const settledAfter = 10 * time.Second
	cached := r.flow(load{table: "cached", size: r.size, buckets: span(8)})

	before := r.begin("before")
	stopCached := cached.steady(r.rate)
	r.sleep(calm)

	during := r.begin("during")
	over := r.fault("slow lookups")
	r.cluster.SetLookups(embedded.Lookups{Delay: 200 * time.Millisecond, MaxRanges: 32, Concurrency: 4})
	rows, calls := rowKeys(), make([][]call, callers)
	var stops []func()
	for caller := range callers {
		random := rand.New(rand.NewPCG(uint64(caller), 0))
		stops = append(stops, r.every(time.Duration(caller)*callBudget/callers, callBudget, func(due time.Time) {
			calls[caller] = append(calls[caller], multiGet(r, due, rows, random))
		}))
	}
	r.sleep(settledAfter + 3*time.Second)

	r.begin("after")
	r.cluster.SetLookups(embedded.Lookups{})
	over()
	r.sleep(calm)
	for _, stop := range append(stops, stopCached) {
		stop()
	}
	cached.drain()

	var slowest time.Duration
	var firstTimedOut, late, lateSucceeded float64
	var wrong int64
	for _, own := range calls {
		for i, c := range own {
			slowest, wrong = max(slowest, c.took), wrong+c.wrong
			if i == 0 && c.locateTimeout {
				firstTimedOut++
			}
			// Only calls whose whole budget lies within the fault count.
			if during.covers(c.due.Add(callBudget)) && c.due.Sub(during.from.at) >= settledAfter {
				if late++; c.succeeded {
					lateSucceeded++
				}
			}
		}
	}
	r.check("slowest call", slowest.Seconds(), measure.AtMost, 1.05, "s")
	r.check("first calls with a LocateTimeoutError", firstTimedOut, measure.AtLeast, callers, "")
	r.checkNone("gets with a wrong answer", wrong)
	r.checkNone("evictions", r.client.Stats().Evictions.Total())
	r.check("lookups", float64(r.cluster.Counters().Lookups-before.from.server.Lookups), measure.AtMost, 100, "")
	r.check("calls that succeed from 10 s on", percent(lateSucceeded, late), measure.AtLeast, 100, "%")
	r.checkUnaffected(bystanders{"cached table", cached, span(8), r.rate}, during)
	return nil
}

// fillRegions uses a client of its own, so that the one on trial starts cold.
func fillRegions(r *run) error {
	client, err := sluice.Open(r.ctx, r.cluster.Driver())
	if err != nil {
		return err
	}
	defer client.Close(r.ctx)
	var rows []*sluice.Record
	for _, key := range rowKeys() {
		rows = append(rows, &sluice.Record{Table: "cold", Key: key, Value: key})
	}
	for _, result := range client.Do(r.ctx, rows) {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

type call struct {
	due  time.Time
	took time.Duration
	// succeeded says that every row came back with its value.
	succeeded, locateTimeout bool
	// wrong counts the gets that were applied, and came back without their row's value.
	wrong int64
}

// multiGet fails without trying if its caller was stuck in an earlier call for all of this one's budget.
func multiGet(r *run, due time.Time, rows [][]byte, random *rand.Rand) call {
	if time.Since(due) >= callBudget {
		return call{due: due}
	}
	gets := make([]*sluice.Record, keysPerCall)
	for i := range gets {
		gets[i] = &sluice.Record{Table: "cold", Op: sluice.Get, Key: rows[random.IntN(regions)]}
	}
	r.mu.Lock()
	r.meter.Offered += keysPerCall
	r.mu.Unlock()

	c, began := call{due: due, succeeded: true}, time.Now()
	ctx, cancel := context.WithTimeout(r.ctx, callBudget)
	defer cancel()
	results := r.client.Do(ctx, gets)
	c.took = time.Since(began)

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, result := range results {
		r.count(result.Outcome, c.took)
		right := result.Found && slices.Equal(result.Value, result.Record.Key)
		c.succeeded = c.succeeded && right
		if result.Err == nil && !right {
			c.wrong++
		}
		if !c.locateTimeout {
			_, c.locateTimeout = errors.AsType[*sluice.LocateTimeoutError](result.Err)
		}
	}
	return c
}
