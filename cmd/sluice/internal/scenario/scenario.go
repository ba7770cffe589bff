// Package scenario puts a client through the ways in which a cluster gets into
// trouble, and holds what the cluster saw against bounds.
//
// Each scenario is a script for the embedded cluster. The same script runs in
// fake time in the tests, and over TCP as "sluice bench --scenario".
package scenario

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/drivers/embedded"
)

// A Scenario is a cluster, a load, a fault, and what the client must show under it.
type Scenario struct {
	Name string

	// volume is the main load. If its rate or size cannot change, fixedRate or fixedSize says why.
	volume               volume
	fixedRate, fixedSize string
	// tooLight, if set, says why a load would not bring about what the scenario is to show.
	tooLight func(volume) error
	setUp    func(volume) string

	nodes  int
	tables map[string]embedded.TableConfig
	script func(*run) error
}

// All returns the scenarios.
func All() []Scenario {
	return []Scenario{diskLock, diskLockNode, kvPressure, quota, slowMeta, sickBucket, spooled, nodeLoss}
}

// Names lists the scenarios' names.
func Names() string {
	var names []string
	for _, s := range All() {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}

// Named returns the scenario of that name.
func Named(name string) (Scenario, error) {
	for _, s := range All() {
		if s.Name == name {
			return s, nil
		}
	}
	return Scenario{}, fmt.Errorf("%q is not one of %s", name, Names())
}

// A Client is the part of [sluice.Client] that the scenarios use.
type Client interface {
	sender
	Do(ctx context.Context, rs []*sluice.Record, opts ...sluice.CallOption) []sluice.Result
}

// A sender is what a flow writes to: a client, or a spool.
type sender interface {
	Send(ctx context.Context, r *sluice.Record, done func(sluice.Result), opts ...sluice.CallOption) error
	Stats() sluice.Stats
	Close(ctx context.Context) error
}

// Config says how to run a scenario. The zero value runs Sluice in real time, over TCP on loopback.
type Config struct {
	// FakeTime is for a caller inside a testing/synctest bubble.
	FakeTime bool
	// Open, if set, opens the client to be tried instead of Sluice. A spool always has its own.
	Open func(context.Context, drivers.Driver, ...sluice.Option) (Client, error)
	// Version is that of the program, for the report.
	Version string
	// Progress, if set, is told the name of each phase as it begins.
	Progress func(phase string)
}

func openSluice(ctx context.Context, d drivers.Driver, opts ...sluice.Option) (Client, error) {
	return sluice.Open(ctx, d, opts...)
}
