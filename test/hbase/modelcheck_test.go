//go:build clusters

package hbase

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/test/cluster"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the model check")
	seeds     = flag.Uint64("seeds", 1, "how many seeds the model check runs on each version")
)

const (
	modelRows, modelSteps = 6, 100
	modelTimeout          = time.Second
)

func TestEveryAppliedWriteShowsAndNoRefusedOneDoes(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { newCheck(newScene(t, h, "2", "4"), seed).run() })
		}
	})
}

// A check has two clients and Java take turns at a few rows, and compares the table with a model after each turn.
type check struct {
	*scene
	random  *rand.Rand
	clients []*sluice.Client
	model   model
	// hasFamily says whether the table now has the family "f" followed by the generation.
	hasFamily  bool
	generation int
	values     int
	outcomes   map[sluice.Outcome]int
	log        []string
}

func newCheck(s *scene, seed uint64) *check {
	c := &check{scene: s, random: rand.New(rand.NewPCG(seed, 0)), model: model{}, outcomes: map[sluice.Outcome]int{}}
	for _, config := range []hbase.Config{{}, {TTL: time.Hour}} {
		c.clients = append(c.clients, s.open(config, sluice.WithRequestTimeout(modelTimeout)))
	}
	for row := range modelRows {
		c.model[strconv.Itoa(row)] = []cells{{}}
	}
	return c
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (c *check) run() {
	for step := range modelSteps {
		switch {
		case step%30 == 10:
			c.changeSchema()
		case step%50 == 25:
			c.writeWithLostAnswer()
		case c.random.IntN(4) == 0:
			c.writeByJava()
		default:
			c.write(c.records(c.family()))
		}
		c.NoError(c.model.observe(c.javaSees()), "at step %d, after:\n%s", step, strings.Join(c.log, "\n"))
		c.log = c.log[max(len(c.log)-30, 0):]
	}
	c.t.Log(c.outcomes)
	c.Len(c.outcomes, 3, "every outcome must have come up")
}

func (c *check) family() string { return fmt.Sprint("f", c.generation) }

func (c *check) row() string { return strconv.Itoa(c.random.IntN(modelRows)) }

func (c *check) value() string {
	c.values++
	return fmt.Sprint("v", c.values)
}

// records returns some random writes to the families d and e, and to a third one.
func (c *check) records(third string) (records []*sluice.Record) {
	for range 1 + c.random.IntN(12) {
		family := pick(c.random, "d", "d", "e", "e", third)
		column, other := family+":"+pick(c.random, "a", "b"), pick(c.random, "d:c", "e:c")
		put, value := sluice.Put, c.value()
		r := pick(c.random,
			c.record(put, "", sluice.String(column, value)),
			c.record(put, "", sluice.String(column, value), sluice.String(other, value)),
			c.record(put, "", sluice.Null(column), sluice.String(other, value)),
			c.record(put, "", sluice.Null(column), hbase.TTL(time.Millisecond)),
			c.record(put, "", sluice.String(column, value), c.refusal()),
			c.record(sluice.Increment, "", sluice.Int64(family+":n", c.random.Int64N(9))),
			c.record(sluice.Increment, "", sluice.Int64("d:n", 1), sluice.Int64("e:n", -1)),
			c.record(sluice.Append, "", sluice.String(column, value)),
			c.record(sluice.Delete, "", sluice.Column(column)),
			c.record(sluice.Delete, "", pick(c.random, nil, []sluice.Field{hbase.Family(family)})...))
		r.Key, r.Table = []byte(c.row()), pick(c.random, "", "default:")+c.table
		records = append(records, r)
	}
	return records
}

func (c *check) refusal() sluice.Field {
	return sluice.String(cluster.HBaseFaultColumn, pick(c.random, "before ", "after ")+pick(c.random, constraint, doNotRetry))
}

func (c *check) write(records []*sluice.Record) {
	time.Sleep(2 * time.Millisecond) // HBase cannot order two clients' writes within a millisecond
	for i, result := range pick(c.random, c.clients...).Do(c.ctx, records) {
		r := records[i]
		c.model.record(r, result.Outcome)
		c.outcomes[result.Outcome]++
		c.log = append(c.log, fmt.Sprintf("%v %s %q: %v %v", r.Op, r.Key, valuesOf(r.Fields), result.Outcome, result.Err))
		unrepeatable := result.Outcome == sluice.Unknown && (r.Op == sluice.Increment || r.Op == sluice.Append)
		if !unrepeatable {
			c.Equal(c.refused(r), result.Err != nil, c.log[len(c.log)-1])
		}
	}
}

// refused reports whether the server has a reason to refuse a record.
func (c *check) refused(r *sluice.Record) bool {
	for _, f := range r.Fields {
		inFamily := strings.HasPrefix(f.Name, c.family()+":") || f.Text() == c.family()
		if inFamily && !c.hasFamily || strings.HasSuffix(f.Text(), "Exception") {
			return true
		}
	}
	return false
}

// writeWithLostAnswer has the server close the connection, and carry out the request late.
func (c *check) writeWithLostAnswer() {
	fault := fmt.Sprintf("hangup %d %s", c.random.Int64N(modelTimeout.Milliseconds()), c.value())
	late := c.record(sluice.Put, c.row(), sluice.String("d:a", c.value()), sluice.String(cluster.HBaseFaultColumn, fault))
	later := c.record(sluice.Put, string(late.Key), sluice.String("d:a", c.value()))
	c.write(append([]*sluice.Record{late, later}, c.records("d")...))
}

func (c *check) writeByJava() {
	time.Sleep(2 * time.Millisecond)
	row, value := c.row(), c.value()
	var r *sluice.Record
	switch c.random.IntN(3) {
	case 0:
		r = c.record(sluice.Put, row, sluice.String("d:a", value))
		c.NoError(c.hbase.Write(c.ctx, c.table, []cluster.HBaseCell{{Row: row, Family: "d", Qualifier: "a", Value: value}}))
	case 1:
		r = c.record(sluice.Increment, row, sluice.Int64("d:n", 100))
		c.NoError(c.hbase.Increment(c.ctx, c.table, row, "d", "n", 100))
	default:
		r = c.record(sluice.Delete, row)
		c.NoError(c.hbase.DeleteRow(c.ctx, c.table, row))
	}
	c.model.record(r, sluice.Applied)
	c.log = append(c.log, fmt.Sprintf("%v %s %q by Java", r.Op, row, valuesOf(r.Fields)))
}

// changeSchema adds or drops a family. That reopens every region, while the clients write to the other families.
func (c *check) changeSchema() {
	change, family := c.hbase.AddFamily, c.family()
	if c.hasFamily {
		change = c.hbase.DropFamily
	}
	changed := make(chan error, 1)
	go func() { changed <- change(c.ctx, c.table, family) }()
	for range 10 { // a fixed number, so that a seed always draws the same records
		c.write(c.records("d"))
	}
	c.NoError(<-changed)
	if c.hasFamily {
		for _, states := range c.model {
			for _, state := range states {
				state.dropFamily(family)
			}
		}
		c.generation++
	}
	c.hasFamily = !c.hasFamily
}
