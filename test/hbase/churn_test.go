//go:build clusters

package hbase

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

const (
	churnPuts, churnRows = 200_000, 20_000
	// Every tenth put is followed by an increment of one of these rows.
	churnCounters = 500
)

// A ledger is what the results say of a load.
type ledger struct {
	// lastApplied has each row's latest applied put, by number.
	lastApplied map[string]int
	puts        map[sluice.Outcome]int
	increments  map[sluice.Outcome]int
}

// underLoad goes through the steps while records flow, a share of them during each.
func (s *scene) underLoad(steps ...func()) ledger {
	in, done := make(chan *sluice.Record, 256), make(chan ledger, 1)
	go func() {
		l := ledger{map[string]int{}, map[sluice.Outcome]int{}, map[sluice.Outcome]int{}}
		for result := range s.client.Stream(s.ctx, in) {
			if r := result.Record; r.Op == sluice.Increment {
				l.increments[result.Outcome]++
			} else if l.puts[result.Outcome]++; result.Err == nil {
				l.lastApplied[string(r.Key)] = max(l.lastApplied[string(r.Key)], r.Tag.(int))
			}
		}
		done <- l
	}()

	// The feeder dawdles until a step is over, so that the load outlasts it on any machine.
	over, proceed := make(chan struct{}, len(steps)), make(chan struct{}, len(steps))
	go func() {
		defer close(in)
		share := churnPuts / len(steps)
		for n := 0; n < churnPuts; {
			hurry := false
			for end := min(n+share, churnPuts); n < end; n++ {
				put := s.put(fmt.Sprintf("%04d-%d", n*7919%10_000, n/10_000%(churnRows/10_000)), strconv.Itoa(n))
				if put.Tag = n; n%10 == 0 {
					in <- s.record(sluice.Increment, fmt.Sprintf("%04d", n/10%churnCounters*20), sluice.Int64("e:n", 1))
				}
				if in <- put; !hurry && n%50 == 0 {
					select {
					case <-over:
						hurry = true
					case <-time.After(time.Duration(share/(end-n)) * 5 * time.Millisecond):
					}
				}
			}
			if !hurry {
				select {
				case <-over:
				case <-s.ctx.Done():
				}
			}
			proceed <- struct{}{}
		}
	}()
	for _, step := range steps {
		step()
		over <- struct{}{}
		<-proceed
	}
	return <-done
}

// audit checks each row with the Java client, and returns the sum of the counters.
func (s *scene) audit(l ledger) (total int) {
	s.Equal(map[sluice.Outcome]int{sluice.Applied: churnPuts}, l.puts)
	cells, err := s.hbase.Read(s.ctx, s.table)
	s.NoError(err)
	rows := 0
	for _, c := range cells {
		if c.Family == "e" {
			total += int(binary.BigEndian.Uint64([]byte(c.Value)))
			continue
		}
		rows++
		s.Equal(strconv.Itoa(l.lastApplied[c.Row]), c.Value, "row %s", c.Row)
	}
	s.Equal(churnRows, rows)
	stats := s.client.Stats()
	s.t.Logf("increments %v total %d; %d requests, %d lookups, %+v", l.increments, total, stats.Requests, stats.Lookups.Total(), stats.Evictions)
	return total
}

func (s *scene) regionAt(start string) cluster.HBaseRegion {
	regions := s.regions()
	return regions[slices.IndexFunc(regions, func(r cluster.HBaseRegion) bool { return r.Start == start })]
}

// reshapes returns steps that move, split and merge the regions that newChurn made.
func (s *scene) reshapes() []func() {
	move := func(start string) func() {
		return func() {
			r := s.regionAt(start)
			s.NoError(s.hbase.Move(s.ctx, r.Name, s.otherServer(r.Server)))
		}
	}
	return []func(){
		move(""),
		func() { s.NoError(s.hbase.Split(s.ctx, s.regionAt("2").Name, "3")) },
		func() { s.NoError(s.hbase.Merge(s.ctx, s.regionAt("4").Name, s.regionAt("6").Name)) },
		move("3"),
	}
}

func newChurn(t *testing.T, h *cluster.HBase) *scene { return newScene(t, h, "1", "2", "4", "6", "8") }

func TestRowsAndCountersAreExactThroughMovesSplitsAndMerges(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newChurn(t, h)
		l := s.underLoad(s.reshapes()...)
		s.Equal(map[sluice.Outcome]int{sluice.Applied: churnPuts / 10}, l.increments)
		s.Equal(churnPuts/10, s.audit(l))
	})
}

func TestRowsAreExactAndCountersBoundedWhenAServerStopsToo(t *testing.T) {
	s := newChurn(t, startOwn(t, cluster.HBaseConfig{}))
	stop := func() {
		// The one with hbase:meta, so that lookups fail just when they are needed.
		meta, err := s.hbase.Regions(s.ctx, "hbase:meta")
		s.NoError(err)
		victim := meta[0].Server
		s.NoError(s.hbase.Move(s.ctx, s.regionAt("8").Name, s.otherServer(victim)))
		s.NoError(s.hbase.Move(s.ctx, s.regionAt("8").Name, victim))
		s.NoError(s.hbase.StopServer(s.ctx, victim))
		s.Eventually(func() bool {
			regions, err := s.hbase.Regions(s.ctx, s.table)
			return err == nil && !slices.ContainsFunc(regions, func(r cluster.HBaseRegion) bool { return r.Server == victim })
		}, patience, 500*time.Millisecond)
	}
	l := s.underLoad(append(s.reshapes(), stop)...)
	total := s.audit(l)
	s.GreaterOrEqual(total, l.increments[sluice.Applied])
	s.LessOrEqual(total, l.increments[sluice.Applied]+l.increments[sluice.Unknown])
}
