package contract

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/rig"
)

func TestAnInvalidOptionFailsOpenWithItsNameAndRange(t *testing.T) {
	const longest = math.MaxInt32 * ms
	type invalid struct {
		option     sluice.Option
		name, want string
	}
	rig.Each(t, 1, map[string]invalid{
		"negative linger":       {sluice.WithLinger(-1), "WithLinger", "from 0s"},
		"tiny memory":           {sluice.WithMemoryLimit(rig.MiB - 1), "WithMemoryLimit", "1 MiB"},
		"no request timeout":    {sluice.WithRequestTimeout(0), "WithRequestTimeout", "from 1ms"},
		"endless delivery":      {sluice.WithDeliveryTimeout(math.MaxInt64), "WithDeliveryTimeout", "2147483647ms"},
		"negative retries":      {sluice.WithMaxRetries(-1), "WithMaxRetries", "at least 0"},
		"no location age":       {sluice.WithLocationMaxAge(0), "WithLocationMaxAge", "from 1ms"},
		"tiny disk backoff":     {sluice.WithDiskBackoff(ms-1, second), "WithDiskBackoff", "1ms <= initial"},
		"reversed disk backoff": {sluice.WithDiskBackoff(2*second, second), "WithDiskBackoff", "initial <= max"},
		"huge disk backoff":     {sluice.WithDiskBackoff(second, longest+1), "WithDiskBackoff", "2147483647ms"},
		"no probes":             {sluice.WithProbes(0), "WithProbes", "from 1 to 64"},
		"negative quick probe":  {sluice.WithQuickProbe(-second), "WithQuickProbe", "from 1ms"},
		"rate is not a number":  {sluice.WithRateLimit(math.NaN(), 0), "WithRateLimit", "at least 0"},
	}, func(r *rig.Rig, c invalid) {
		_, err := sluice.Open(r.Ctx, r.Cluster.Driver(), c.option)

		r.ErrorContains(err, c.name)
		r.ErrorContains(err, c.want)
		r.Zero(r.Cluster.Counters().Connections)
	})
}

func TestOptionsWorkAtTheEndsOfTheirRanges(t *testing.T) {
	const longest = math.MaxInt32 * ms
	rig.Each(t, 1, map[string][]sluice.Option{
		"least": {noLinger, smallMemory, sluice.WithRequestTimeout(ms), sluice.WithDeliveryTimeout(ms), fixedDiskBackoff(ms)},
		"most": {
			sluice.WithLinger(longest), sluice.WithMemoryLimit(math.MaxInt64), sluice.WithRequestTimeout(longest),
			sluice.WithDeliveryTimeout(longest), sluice.WithLocationMaxAge(longest), fixedDiskBackoff(longest),
			sluice.WithRateLimit(math.MaxFloat64, math.MaxFloat64),
		},
	}, func(r *rig.Rig, opts []sluice.Option) {
		orders := r.Hashed(1)
		r.Open(opts...)

		r.Applied(r.Do(orders.Puts(0, 3)))
	})
}

func TestAnInvalidDriverFailsOpenAtOnce(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		r.Zero(r.Time(func() {
			_, err := sluice.Open(r.Ctx, embedded.New(embedded.Config{}))
			r.ErrorContains(err, "Seeds")
			_, err = sluice.Open(r.Ctx, nil)
			r.ErrorContains(err, "driver")
		}))
	})
}

func TestAnUnreachableClusterFailsOpenWithinItsContext(t *testing.T) {
	rig.Each(t, 1, map[string]func(*embedded.Node){
		"dead":   (*embedded.Node).Kill,
		"frozen": func(n *embedded.Node) { n.Freeze(true) },
	}, func(r *rig.Rig, silence func(*embedded.Node)) {
		silence(r.Cluster.Node(0))

		r.LessOrEqual(r.Time(func() {
			_, err := sluice.Open(r.Timeout(2*second), r.Cluster.Driver())
			r.ErrorContains(err, r.Cluster.Node(0).Addr())
		}), 2*second)
	})
}

func TestRefusedCredentialsFailOpenWithoutASecondTry(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		errCredentials, tries := errors.New("credentials refused"), 0
		refusing := rig.Script{Before: func(string) error {
			tries++
			return driver.Permanent(errCredentials)
		}}

		_, err := sluice.Open(r.Ctx, refusing.Around(r.Cluster.Driver()))

		r.ErrorIs(err, errCredentials)
		r.Equal(1, tries)
	})
}

func TestANilRecordIsRefused(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		client := r.Open()

		r.ErrorContains(client.Send(r.Ctx, nil, nil), "nil")
		r.ErrorContains(client.DoOne(r.Ctx, nil).Err, "nil")
	})
}

func TestANonsensicalAnswerClosesItsConnectionAndLosesNothing(t *testing.T) {
	rig.Each(t, 1, map[string]func(*driver.Response) error{
		"malformed":         func(*driver.Response) error { return errors.New("malformed frame") },
		"unknown request":   func(resp *driver.Response) error { resp.ID += 1000; return nil },
		"too few verdicts":  func(resp *driver.Response) error { resp.Verdicts = nil; return nil },
		"too many verdicts": func(resp *driver.Response) error { resp.Verdicts = append(resp.Verdicts, driver.Stored(0)); return nil },
		"too few answers":   rig.Verdicts(func(v *driver.Verdict) { v.Answers = []driver.Answer{v.Answer} }),
	}, func(r *rig.Rig, garble func(*driver.Response) error) {
		orders := r.Hashed(1)
		var garbled atomic.Bool
		r.Script.Response = func(resp *driver.Response) error {
			if garbled.Swap(true) {
				return nil
			}
			return garble(resp)
		}
		r.Open()

		r.Less(r.Applied(r.Send(orders.Puts(0, 3))), second)

		r.Len(r.Events(embedded.EventDisconnect), 1)
	})
}

func TestAnAbsurdThrottleTimeCannotOverflow(t *testing.T) {
	rig.Each(t, 1, map[string]func(*driver.Response) error{
		"of a node": func(resp *driver.Response) error { resp.Throttle.Wait = math.MaxInt64; return nil },
		"of a table": rig.Verdicts(func(v *driver.Verdict) {
			v.Signal = messages.Signal{Reason: messages.ReasonQuota, Scope: messages.ScopeTable, Wait: math.MaxInt64}
		}),
	}, func(r *rig.Rig, exaggerate func(*driver.Response) error) {
		orders := r.Hashed(1)
		r.Script.Response = exaggerate
		r.Open()
		r.Warm(orders)

		left, _ := sluice.RetryAfter(r.Failure(r.Do(orders.Puts(0, 1)), sluice.NotApplied, sluice.ErrThrottled))

		r.Greater(left, time.Hour)
		r.Positive(r.Client.Stats().Throttled)
		r.Empty(orders.Attempts())
	})
}
