package locator_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/test/coretest"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

type (
	input = coretest.Input[*world]
	steps = []coretest.Step[*world]
	rules = map[string]steps
)

var (
	at, send          = coretest.At[*world], coretest.Send[*world]
	together, panicOn = coretest.Together[*world], coretest.PanicOn[*world]
	timer             = send()

	errServer = errors.New("the server's reason")
)

// A cluster is what a test's driver says of itself and of all its tables.
type cluster struct {
	traits     driver.Traits
	missingFor time.Duration
}

// run tests a locator that refreshes locations every minute, and makes one lookup at a time, of up to two queries.
func run(t *testing.T, c cluster, given steps, cases rules) {
	coretest.Run(t, func(trace *coretest.Trace) *world {
		w := &world{Trace: trace, traits: c.traits, tables: map[string]*table{}, buckets: map[string]*destination{}}
		w.Core = locator.New(locator.Config{
			Limits: driver.Limits{Lookups: 1, Queries: 2, MissingFor: c.missingFor}, MaxAge: minute,
			Jitter: coretest.Jitter, Counters: new(status.Counters),
			Lookups: coretest.Name("cluster"), Everyone: coretest.Name("everyone"),
			NewProducerIDs: func() msg.Address { return coretest.Name("ids") },
		})
		return w
	}, given, cases)
}

// A world is a locator, its tables and their buckets.
type world struct {
	msg.Core
	*coretest.Trace
	traits  driver.Traits
	tables  map[string]*table
	buckets map[string]*destination
	// lookups is those that have not been answered, oldest first, and routes is the last that were published.
	lookups []*msg.Lookup
	routes  *msg.Routes
}

// A table is a msg.Table that has only the space "".
type table struct {
	named
	world   *world
	waiting []string
}

// named is embedded in place of coretest.Name, whose field would clash with a table's method Name.
type named = coretest.Name

func (w *world) table(name string) *table {
	if w.tables[name] == nil {
		w.tables[name] = &table{named: named(name), world: w}
	}
	return w.tables[name]
}

func (t *table) Name() string { return t.String() }

func (t *table) Waiting(_ string, _ mono.Time, yield func([]byte) bool) msg.Demand {
	for _, key := range t.waiting {
		if more := yield([]byte(key)); !more {
			break
		}
	}
	return msg.Demand{}
}

func (t *table) NewDestination(info msg.BucketInfo, at *msg.Location) msg.Destination {
	d := &destination{named: named(info.ID), table: t, info: info, first: at}
	t.world.buckets[info.ID] = d
	return d
}

func (t *table) Forget() bool {
	t.world.Note("%v: forgotten", t)
	return true
}

// A destination is a msg.Destination. It has records if it is busy.
type destination struct {
	named
	table *table
	info  msg.BucketInfo
	first *msg.Location
	busy  bool
}

func (d *destination) Table() msg.Table      { return d.table }
func (d *destination) Info() *msg.BucketInfo { return &d.info }
func (d *destination) Span() driver.Span     { return d.info.Span }
func (d *destination) Started() bool         { return d.busy }
func (d *destination) Used() bool            { return d.busy }

func (d *destination) Retire() (pending bool) {
	d.table.world.Note("%v: Retire", d)
	return d.busy
}

func (w *world) Observe(m msg.Message) (text string) {
	switch m := m.(type) {
	case *msg.Lookup:
		w.lookups = append(w.lookups, m)
		for _, q := range m.Queries {
			text += " " + q.Table
			if w.traits.Ranged {
				text += fmt.Sprintf(" %q", q.Key)
			}
		}
	case msg.RoutesChanged:
		w.routes = m.Routes
		for _, name := range slices.Sorted(maps.Keys(m.Routes.Spaces)) {
			s := m.Routes.Spaces[name]
			text += fmt.Sprint(s.Buckets) + w.Upcoming("refusedUntil", s.Refusal.Until)
		}
	case msg.Moved:
		text = "nowhere"
		if m.Location.Node != nil {
			text = m.Location.Node.ID
		}
		if m.Location.Hinted {
			text += " by a hint"
		}
		text += w.Upcoming("refusedUntil", m.Location.Refusal.Until)
	case msg.NodeDied:
		text = m.Node.ID
	}
	return text
}

// miss has records wait for a table, with the keys that are separated by spaces.
func miss(name, keys string) input {
	return func(w *world) []msg.Message {
		t := w.table(name)
		t.waiting = append(t.waiting, strings.Fields(keys)...)
		return []msg.Message{msg.RouteMissing{Table: t}}
	}
}

// rerouted answers the last routes for the table "orders", and leaves the keys waiting.
func rerouted(keys string) input {
	return func(w *world) []msg.Message {
		t := w.table("orders")
		t.waiting = strings.Fields(keys)
		m := msg.Rerouted{Table: t, Routes: w.routes}
		if keys != "" {
			m.Missing = []string{""}
		}
		return []msg.Message{m}
	}
}

// expire ends the waiting records of the table "orders". The locator is not told.
func expire(w *world) []msg.Message {
	w.table("orders").waiting = nil
	return nil
}

// use gives a bucket records. The locator is not told.
func use(bucket string) input {
	return func(w *world) []msg.Message {
		w.buckets[bucket].busy = true
		return nil
	}
}

type snapshot struct{ driver.Table }

func found(locations ...driver.Location) input {
	return answer(driver.Located{Table: snapshot{}, Locations: locations})
}

func failed(err error) input { return answer(driver.Located{Err: err}) }

// answer gives the same answer to each query of the oldest lookup.
func answer(a driver.Located) input {
	return func(w *world) []msg.Message {
		m := msg.LookupDone{Lookup: w.lookups[0]}
		w.lookups = w.lookups[1:]
		for range m.Lookup.Queries {
			m.Answers, m.Traits = append(m.Answers, a), append(m.Traits, w.traits)
		}
		return []msg.Message{m}
	}
}

// on returns a location of a bucket. The empty node is none.
func on(bucket, node string, version int64) driver.Location {
	return driver.Location{ID: bucket, Node: driver.Node{ID: node}, Version: version}
}

// keyRange returns a location on n1 of the bucket whose name is its range, as in "g-p", "-g" or "p-".
func keyRange(bucket string) driver.Location {
	start, end, _ := strings.Cut(bucket, "-")
	return driver.Location{ID: bucket, Node: driver.Node{ID: "n1"}, Start: []byte(start), End: []byte(end)}
}

// about returns an input with a message about a bucket.
func about(bucket string, message func(*destination) msg.Message) input {
	return func(w *world) []msg.Message { return []msg.Message{message(w.buckets[bucket])} }
}

func suspect(bucket string) input {
	return about(bucket, func(d *destination) msg.Message { return msg.Suspect{Destination: d} })
}

func retired(bucket string) input {
	return about(bucket, func(d *destination) msg.Message { return msg.Retired{Destination: d} })
}

func needLocation(bucket string, needed bool) input {
	return about(bucket, func(d *destination) msg.Message {
		return msg.NeedLocation{Bucket: &msg.Bucket{Destination: d}, Needed: needed}
	})
}

// notServed is a denial by the node where the bucket was first found, with a hint unless that is empty.
func notServed(bucket, hint string, version int64) input {
	return about(bucket, func(d *destination) msg.Message {
		return msg.NotServed{Destination: d, Used: d.first, Hint: driver.Node{ID: hint}, HintVersion: version}
	})
}

// silentNode and deadNode are about the node where the bucket was first found.
func silentNode(bucket string) input {
	return about(bucket, func(d *destination) msg.Message { return msg.NodeUnreachable{Node: d.first.Node} })
}

func deadNode(bucket string) input {
	return about(bucket, func(d *destination) msg.Message { return msg.NodeUnreachable{Node: d.first.Node, Refused: true} })
}
