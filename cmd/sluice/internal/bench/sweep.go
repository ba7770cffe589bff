package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

const (
	// maxSteps is also what the widest search needs: 28 steps to double from 1 to maxRate, and 5 to narrow down.
	maxSteps = 33
	// precision is the gap, as a share of the rate that was met, at which a search ends.
	precision = 0.05

	shortestRest, longestRest = time.Second, 30 * time.Second
)

// Rates say which steps a sweep takes.
type Rates struct {
	// List is in rising order. For a search it has the lowest and the highest rate.
	List   []int64
	Search bool
	// Restart, if set, gives each later step an empty cluster, for one that keeps its records in memory.
	Restart func(*Bench) error
}

// Validate names what is out of range.
func (r Rates) Validate() error {
	switch {
	case r.List == nil:
		return nil
	case r.Search && len(r.List) != 2:
		return errors.New("--find-rate takes two --rates, the lowest and the highest")
	case len(r.List) > maxSteps:
		return fmt.Errorf("--rates takes at most %d rates", maxSteps)
	default:
		return cmp.Or(within("rates", r.List[0], 1, maxRate), within("rates", r.List[len(r.List)-1], 1, maxRate))
	}
}

// next returns the rate to try after the given steps, or 0 at the end.
// A search doubles the rate rather than start in the middle, so it never offers over twice what the cluster has taken.
func (r Rates) next(steps []Step) int64 {
	met, missed := bracket(steps)
	switch {
	case len(steps) == 0:
		return r.List[0]
	case !r.Search && len(steps) < len(r.List):
		return r.List[len(steps)]
	case !r.Search, met == 0, met == r.List[1]:
		return 0
	case missed == 0:
		return min(2*met, r.List[1])
	case float64(missed-met) <= max(precision*float64(met), 1):
		return 0
	default:
		return (met + missed) / 2
	}
}

// bracket returns the highest rate that was met, and the lowest above it that was missed. Either is 0 if there is none.
func bracket(steps []Step) (met, missed int64) {
	for _, step := range byRate(steps) {
		if step.Met {
			met, missed = step.Rate, 0
		} else if missed == 0 {
			missed = step.Rate
		}
	}
	return met, missed
}

func byRate(steps []Step) []Step {
	return slices.SortedFunc(slices.Values(steps), func(a, b Step) int { return cmp.Compare(a.Rate, b.Rate) })
}

// A Sweep is what came of trying several rates.
type Sweep struct {
	// HighestMet is nil if no rate met the thresholds.
	HighestMet *int64 `json:"highest_met"`
	// Complete is false if the sweep was stopped.
	Complete   bool   `json:"complete"`
	Conclusion string `json:"conclusion"`
	// Steps are in the order in which they ran. One that was cut short is not among them.
	Steps []Step `json:"steps"`
}

// A Step is the run at one rate.
type Step struct {
	Rate             int64            `json:"rate"`
	Met              bool             `json:"met"`
	RecordsPerSecond float64          `json:"records_per_second"`
	Latency          *measure.Latency `json:"latency_ms"`
	Checks           []measure.Check  `json:"checks"`
}

// rateLimit is the highest rate at which a step's records can all be kept, and the reason.
func (b Bench) rateLimit() (int64, string) {
	b.ReadBack = b.ReadBack && b.Target.Mark != nil
	records, why := b.recordLimit(b.Target)
	return int64(min(float64(records-2)/(b.WarmUp+b.Duration).Seconds(), maxRate)), why // Each phase may round up by a record.
}

// CheckRoom refuses a rate that would end its step early. A search only stops below it.
func (b Bench) CheckRoom(rates Rates) error {
	limit, why := b.rateLimit()
	for i, rate := range rates.List {
		if rate > limit && (i == 0 || !rates.Search) {
			return fmt.Errorf("--rates: %s is over %s records/s, since %s", count(rate), count(limit), why)
		}
	}
	return nil
}

// Sweep runs a step at each rate. Its report is that of the highest rate that was met, or else of the first,
// unless a step found damage. A step that fails for another reason than its checks ends the sweep.
func (b Bench) Sweep(ctx context.Context, rates Rates) (*Report, error) {
	limit, whyLimited := b.rateLimit()
	if rates.Search && limit < rates.List[1] {
		rates.List = []int64{rates.List[0], limit}
	} else {
		whyLimited = ""
	}
	// The least throughput is asked of the result, since every lower rate would miss it.
	step := b
	step.Thresholds = Thresholds{MaxP99: b.Thresholds.MaxP99, MaxFailures: cmp.Or(b.Thresholds.MaxFailures, new(int64))}

	var steps []Step
	var shown *Report
	var err error
	for step.Rate = rates.next(nil); step.Rate > 0; step.Rate = rates.next(steps) {
		if len(steps) > 0 {
			if err = step.rest(ctx, rates, steps[len(steps)-1]); err != nil {
				break
			}
		}
		fmt.Fprintf(b.Progress, "step %d: %s records/s\n", len(steps)+1, count(step.Rate))
		var report *Report
		if report, err = step.runOnce(ctx); err != nil {
			if _, damaged := errors.AsType[DamageError](err); damaged || shown == nil {
				shown = report
			}
			break
		}
		report.Checks = append(report.Checks, step.checkPace(report)...)
		missed := measure.Misses(report.Checks)
		steps = append(steps, Step{step.Rate, missed == nil, report.RecordsPerSecond, report.Latency, report.Checks})
		if missed != nil {
			fmt.Fprintf(b.Progress, "step %d %v\n", len(steps), missed)
		}
		if missed == nil || shown == nil {
			shown = report
		}
	}
	if shown == nil {
		return nil, err
	}
	shown.Settings.LoadKeys = b.LoadKeys
	shown.Sweep = newSweep(steps, err == nil, whyLimited)
	shown.Checks = slices.Concat(shown.Checks, Thresholds{MinThroughput: b.Thresholds.MinThroughput}.check(shown))
	return shown, b.conclude(shown, err)
}

// checkPace finds out whether the rate was kept up. The client's queue can hide a slow cluster
// for a whole step, but the last result is then late.
func (b Bench) checkPace(r *Report) []measure.Check {
	allowed := b.Duration/50 + b.Target.Client().Linger + 50*time.Millisecond
	late := max(r.ElapsedSeconds-b.Duration.Seconds(), 0)
	return []measure.Check{
		measure.NewCheck("the number of unsent records", new(float64(*r.Unsent)), measure.AtMost, 0, ""),
		measure.NewCheck("the wait for the last result", &late, measure.AtMost, allowed.Seconds(), "s"),
	}
}

// rest lets the cluster settle after a step: longer if that was too much, and while the client holds anything back.
func (b *Bench) rest(ctx context.Context, rates Rates, last Step) error {
	if rates.Restart != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return rates.Restart(b)
	}
	b.LoadKeys = false
	pause, end := shortestRest, time.Now().Add(longestRest)
	if !last.Met {
		pause = min(max(b.Duration, shortestRest), longestRest)
	}
	defer wait.Announce(b.Progress, "letting the cluster settle")()
	for wait.Sleep(ctx, pause) && len(measure.HoldsIn(b.Client.Stats())) > 0 && time.Now().Before(end) {
		pause = shortestRest
	}
	return context.Cause(ctx)
}

func newSweep(steps []Step, complete bool, whyLimited string) *Sweep {
	s := &Sweep{Steps: append([]Step{}, steps...), Complete: complete}
	met, missed := bracket(steps)
	if met > 0 {
		s.HighestMet = &met
	}
	switch {
	case len(steps) == 0:
		s.Conclusion = "No step was finished"
	case met == 0:
		s.Conclusion = fmt.Sprintf("Even the lowest rate, %s records/s, missed the thresholds", count(missed))
	case missed > 0:
		s.Conclusion = fmt.Sprintf("The highest rate that met the thresholds is %s records/s, and %s missed them", count(met), count(missed))
	default:
		s.Conclusion = fmt.Sprintf("The highest rate tried, %s records/s, met the thresholds, so the cluster may take more", count(met))
		if complete && whyLimited != "" {
			s.Conclusion += " (" + whyLimited + ")"
		}
	}
	if !complete {
		s.Conclusion += ". The sweep was stopped before its end"
	}
	return s
}

// table returns a row of headings, and then a row for each step.
func (s *Sweep) table() [][]string {
	rows := [][]string{{"rate", "records/s", "p50 ms", "p99 ms", "verdict"}}
	for _, step := range byRate(s.Steps) {
		verdict := "ok"
		if i := slices.IndexFunc(step.Checks, measure.Check.Missed); i >= 0 {
			verdict = fmt.Sprintf("MISSED: %s is %s", step.Checks[i].Name, step.Checks[i].Figure())
		}
		rows = append(rows, []string{
			count(step.Rate), count(int64(step.RecordsPerSecond)), fmt.Sprintf("%.1f", step.Latency.P50), fmt.Sprintf("%.1f", step.Latency.P99), verdict,
		})
	}
	return rows
}
