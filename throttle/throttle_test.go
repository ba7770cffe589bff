package throttle_test

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	os.Exit(m.Run())
}

var config = &throttle.Config{Disk: backoff.Range{Initial: time.Second, Max: 10 * time.Second}, Probes: 2}

func duration(t *rapid.T, most time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(0, int64(most)).Draw(t, "duration"))
}

func observation(t *rapid.T) throttle.Observation {
	return throttle.Observation{
		Signal: messages.Signal{
			Reason:   messages.Reason(rapid.IntRange(int(messages.ReasonRetry), int(messages.ReasonQuota)).Draw(t, "reason")),
			Wait:     rapid.SampledFrom([]time.Duration{-1, 0, time.Second, math.MaxInt64}).Draw(t, "wait"),
			Pressure: rapid.SampledFrom([]float64{-1, 0, 0.5, 1, 7, math.NaN()}).Draw(t, "pressure"),
		},
		Rejected: rapid.Bool().Draw(t, "rejected"),
		Retries:  rapid.SampledFrom([]int{0, 1, 5, math.MaxInt32}).Draw(t, "retries"),
		Jitter:   rapid.Float64Range(0, 1).Draw(t, "jitter"),
	}
}

func TestAControllerIsTheLatestOfOneControllerPerReason(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var together throttle.Controller
		var apart [messages.ReasonQuota + 1]throttle.Controller
		now := mono.Time(1)
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) { now = now.Add(duration(t, 20*time.Second)) },
			"observe": func(t *rapid.T) {
				o, before := observation(t), together.Until()
				added := together.Observe(config, now, o)
				apart[o.Signal.Reason].Observe(config, now, o)
				require.GreaterOrEqual(t, together.Until(), before, "a signal shortened a hold")
				require.Equal(t, max(together.Until(), now).Sub(max(before, now)), added)
				require.LessOrEqual(t, together.Until().Sub(now), 2*throttle.MaxWait)
			},
			"succeed": func(t *rapid.T) {
				before := together.Until()
				together.Succeed(now)
				for i := range apart {
					apart[i].Succeed(now)
				}
				require.Equal(t, before, together.Until(), "a success changed a hold")
			},
			"lift": func(t *rapid.T) {
				reason := observation(t).Signal.Reason
				together.Lift(reason)
				apart[reason] = throttle.Controller{}
			},
			"": func(t *rapid.T) {
				var latest mono.Time
				for i := range apart {
					latest = max(latest, apart[i].Until())
				}
				require.Equal(t, latest, together.Until())
			},
		})
	})
}

func TestDiskBackoffDoublesWithinItsJitterAndNeverPassesItsCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		initial := time.Millisecond + duration(t, time.Minute)
		cfg := &throttle.Config{Disk: backoff.Range{Initial: initial, Max: initial + duration(t, time.Hour)}}
		var c throttle.Controller
		now, nominal := mono.Time(1), initial
		for range 30 {
			o := throttle.Observation{Signal: messages.Signal{Reason: messages.ReasonDisk}, Rejected: true, Jitter: observation(t).Jitter}
			delay := c.Observe(cfg, now, o)
			require.InEpsilon(t, nominal, delay, 0.2001)
			require.LessOrEqual(t, delay, cfg.Disk.Max)
			if cfg.Disk.Initial == cfg.Disk.Max {
				require.Equal(t, initial, delay)
			}
			now, nominal = c.Until(), min(2*nominal, cfg.Disk.Max)
		}
	})
}

func TestAGateAdmitsItsProbesAndOneMoreForEachSuccessSinceTheLastRejection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type batch struct {
			pass  throttle.Pass
			stale bool
		}
		var (
			gate      throttle.Gate
			out       []batch
			allowance = math.MaxInt32
			now       = mono.Time(1)
		)
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) { now = now.Add(duration(t, 20*time.Second)) },
			"send": func(*rapid.T) {
				if gate.Open(now) {
					out = append(out, batch{pass: gate.Enter()})
				}
			},
			"reject": func(*rapid.T) {
				gate.Reject(config, now, throttle.Observation{Signal: messages.Signal{Reason: messages.ReasonDisk}})
				for i := range out {
					out[i].stale = true
				}
				allowance = config.Probes
			},
			"answer": func(t *rapid.T) {
				if len(out) > 0 {
					succeeded := rapid.Bool().Draw(t, "succeeded")
					if gate.Leave(now, out[0].pass, succeeded); succeeded && !out[0].stale {
						allowance++
					}
					out = out[1:]
				}
			},
			"": func(t *rapid.T) {
				fresh := 0
				for _, b := range out {
					if !b.stale {
						fresh++
					}
				}
				require.Equal(t, now >= gate.Until() && fresh < allowance, gate.Open(now))
			},
		})
	})
}

func TestAWindowAlwaysAdmitsOneRequestAndNeverGrowsUnderOverload(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const requests = 5
		w := throttle.NewWindow(requests, time.Second)
		bytes := rapid.IntRange(0, 1<<30)
		t.Repeat(map[string]func(*rapid.T){
			"answer": func(t *rapid.T) { w.Answered(duration(t, time.Second), bytes.Draw(t, "bytes")) },
			"overload": func(t *rapid.T) {
				before := w.Room(0, 0)
				w.Overloaded(bytes.Draw(t, "bytes"))
				require.LessOrEqual(t, w.Room(0, 0), before)
			},
			"throttle": func(t *rapid.T) {
				w.Throttled(duration(t, time.Minute))
				require.Zero(t, w.Room(1, 1))
			},
			"": func(t *rapid.T) {
				require.Positive(t, w.Room(0, 0))
				require.Zero(t, w.Room(requests, requests))
			},
		})
	})
}

func TestPermitsNeverRunAheadOfTheirRates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const requestRate, byteRate = 20, 10_000
		p, now := throttle.NewPermits(requestRate, byteRate), mono.Time(0)
		var requests, bytes int
		for range 50 {
			n := rapid.IntRange(0, 3*byteRate).Draw(t, "bytes")
			requests, bytes, now = requests+1, bytes+n, now.Add(duration(t, time.Second))
			elapsed := time.Duration(p.Reserve(now, 1, n)).Seconds()
			require.LessOrEqual(t, float64(requests), 1.001+requestRate*elapsed)
			if n > 0 {
				require.LessOrEqual(t, float64(bytes), float64(p.Burst()+1)+byteRate*elapsed)
			}
		}
	})
}

func TestAGateKeepsToAQuotaThatRefusesAndThenOpensAgain(t *testing.T) {
	const interval, period = 300 * time.Millisecond, time.Minute // the quota is one batch an interval
	var gate throttle.Gate
	var accepted, refused int
	now, allowedAt := mono.Time(1), mono.Time(0)
	for ; now < mono.Time(period); now = max(now.Add(time.Millisecond), gate.Until()) {
		if pass := gate.Enter(); now >= allowedAt {
			accepted++
			allowedAt = max(allowedAt, now.Add(-time.Second)).Add(interval) // a second's worth can be saved
			gate.Leave(now, pass, true)
		} else {
			refused++
			gate.Reject(config, now, throttle.Observation{Signal: messages.Signal{Reason: messages.ReasonQuota, Wait: allowedAt.Sub(now)}})
		}
	}
	require.Greater(t, accepted, int(period/interval)*95/100)
	require.Less(t, refused, accepted/2)

	for lifted := now; gate.Limiting(); now = max(now, gate.Until()) {
		gate.Leave(now, gate.Enter(), true)
		require.Less(t, now.Sub(lifted), 3*time.Second)
	}
}
