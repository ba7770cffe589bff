package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/bench"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario"
)

// This file turns the flags of bench into a run, or says which of them do not go together.

// mostKeysLoadedUnasked keeps a large key space from turning a short run into hours of loading.
const mostKeysLoadedUnasked = 10_000_000

// ycsbGets is the share of reads in each of YCSB's workloads.
var ycsbGets = map[string]float64{"a": 0.5, "b": 0.95, "c": 1}

// plan checks the flags and reads the saved report, before any cluster is contacted.
func (f *benchFlags) plan(command *cobra.Command) (bench.Bench, error) {
	given := command.Flags().Changed
	b := bench.Bench{Settings: f.settings, Version: version(), Progress: command.ErrOrStderr()}
	b.Table, b.Timeout = f.table, f.timeout
	b.Create = b.Create || f.urlSource == ""
	b.Thresholds = bench.Thresholds{
		MinThroughput: onlyIf(given("min-throughput"), f.minThroughput),
		MaxP99:        onlyIf(given("max-p99"), f.maxP99),
		MaxFailures:   onlyIf(given("max-failures"), f.maxFailures),
		MaxRegression: onlyIf(given("max-regression"), f.maxRegression),
	}
	if f.sweep().List != nil && !given("warm-up") {
		b.WarmUp = max(b.Duration/5, 0)
	}
	if given("workload") {
		if err := useWorkload(&b.Settings, given); err != nil {
			return b, err
		}
	}
	if err := cmp.Or(b.Validate(), b.Thresholds.Validate(), f.sweep().Validate(), f.conflict(b.Settings, given)); err != nil {
		return b, err
	}
	b.ReadBack = b.ReadBack && b.Traceable()
	if given("compare") {
		var err error
		if b.Saved, err = readSaved(f.compare, f.html); err != nil {
			return b, fmt.Errorf("--compare: %w", err)
		}
	}
	return b, nil
}

// useWorkload sets YCSB's mix and skew. Its size, and the number of keys, are only defaults.
func useWorkload(s *bench.Settings, given func(flag string) bool) error {
	s.Workload = strings.ToLower(s.Workload)
	gets, known := ycsbGets[s.Workload]
	switch {
	case !known:
		return fmt.Errorf("--workload must be a, b or c, not %q", s.Workload)
	case given("gets") || given("skew"):
		return errors.New("--workload does not go with --gets or --skew, which it sets")
	}
	s.Gets, s.Skew, s.Keys = gets, 0.99, cmp.Or(s.Keys, 100_000)
	if !given("size") {
		s.Size = 1000
	}
	return nil
}

func (f *benchFlags) conflict(s bench.Settings, given func(flag string) bool) error {
	switch {
	case given("rate") && f.sweep().List != nil:
		return errors.New("--rate does not go with --rates or --find-rate")
	case given("max-regression") && !given("compare"):
		return errors.New("--max-regression needs --compare")
	case s.Atomic > 0 && s.Gets > 0:
		return errors.New("--atomic does not go with --gets, since a get cannot be part of an atomic call")
	case s.LoadKeys && s.Keys == 0:
		return errors.New("--load-keys needs --keys")
	case given("input") && s.Input == "":
		return errors.New("--input needs the name of a file")
	case given("key") && (s.Key == "" || s.Input == ""):
		return errors.New("--key needs the name of a field, and --input")
	case given("key") && s.Keys > 0:
		return errors.New("--key does not go with --keys or --workload, which draw the keys")
	case given("input") && given("size"):
		return errors.New("--input does not go with --size, since its lines are the values")
	case given("input") && s.Gets > 0 && s.Keys == 0:
		return errors.New("--gets with --input needs --keys")
	case given("read-back") && s.ReadBack && !s.Traceable():
		return errors.New("--read-back does not go with --input or --keys, whose records cannot be told apart once stored")
	default:
		return nil
	}
}

// sweep has no list for a run at one rate.
func (f *benchFlags) sweep() bench.Rates {
	if f.findRate && f.rates == nil {
		return bench.Rates{List: []int64{1000, 10_000_000}, Search: true}
	}
	return bench.Rates{List: slices.Compact(slices.Sorted(slices.Values(f.rates))), Search: f.findRate}
}

// fit settles what depends on the cluster.
func (f *benchFlags) fit(command *cobra.Command, b *bench.Bench) (err error) {
	given := command.Flags().Changed
	if given("read-back") && b.ReadBack && b.Target.Mark == nil {
		return fmt.Errorf("--read-back: %s cannot be read back", b.Target.Name)
	}
	if b.Input != "" {
		if b.Replay, err = readReplay(command, *b); err != nil {
			return fmt.Errorf("--input: %w", err)
		}
		b.Size = b.Replay.MeanSize()
	}
	if !given("load-keys") && b.Keys > 0 && b.Gets > 0 {
		if b.LoadKeys = b.Workload != "" || b.Keys <= mostKeysLoadedUnasked && b.RoomForKeys(b.Target); !b.LoadKeys {
			command.PrintErrln("the keys are too many to load first without --load-keys, so a get may find no row")
		}
	}
	if b.LoadKeys && !b.RoomForKeys(b.Target) {
		return fmt.Errorf("the keys would take over half of the %d MiB that the cluster in this process keeps; give fewer --keys, or --load-keys=false", b.Target.Capacity>>20)
	}
	if !given("rate") {
		b.Rate = b.DefaultRate(b.Target)
	}
	return b.CheckRoom(f.sweep())
}

func (f *benchFlags) planScenario(command *cobra.Command) (scenario.Scenario, error) {
	for _, name := range given(command.Flags()) {
		if !slices.Contains([]string{"scenario", "rate", "size", "json", "html"}, name) {
			return scenario.Scenario{}, fmt.Errorf("--%s does not go with --scenario, which brings its own cluster, client and bounds", name)
		}
	}
	chosen, err := scenario.Named(f.scenario)
	if err == nil {
		given := command.Flags().Changed
		chosen, err = chosen.With(onlyIf(given("rate"), f.settings.Rate), onlyIf(given("size"), f.settings.Size))
	}
	if err != nil {
		return chosen, fmt.Errorf("--scenario: %w", err)
	}
	return chosen, nil
}

func readReplay(command *cobra.Command, b bench.Bench) (*bench.Replay, error) {
	input, err := openInput(command, []string{b.Input})
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return b.ReadReplay(command.Context(), input)
}

func readSaved(path, page string) (*bench.Saved, error) {
	if path != "" && path == page {
		return nil, errors.New("--html would overwrite that report")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bench.ReadSaved(path, file)
}

func onlyIf[T any](given bool, value T) *T {
	if !given {
		return nil
	}
	return &value
}
