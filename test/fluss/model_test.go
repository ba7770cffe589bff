//go:build clusters

package fluss

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/cluster"
)

var modelSeeds = flag.Uint64("seeds", 3, "how many seeds the model check tries")

const modelRounds, modelIDs = 30, 4

// A model is what a table must hold, given the results that the clients reported.
type model struct {
	*realCluster
	t       *testing.T
	random  *rand.Rand
	table   string
	clients [2]*sluice.Client
	// hours are partitions. The server keeps the first retainedHours of them.
	hours []string
	// columns are those outside the key, and seen is how many of them each client's program writes.
	columns []string
	seen    [2]int
	// deletes says that the table does not ignore them.
	deletes  bool
	rows     map[modelKey]map[string]string
	outcomes map[sluice.Outcome]int
}

const retainedHours = 2

type modelKey struct {
	hour string
	id   int
}

func (k modelKey) fields() row { return row{text("hour", k.hour), id(k.id)} }

func TestEveryAppliedWriteShowsAndNoOtherDoes(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			for round := range modelRounds {
				switch {
				case round%10 == 4:
					m.columns = append(m.columns, fmt.Sprint("added", round))
					m.addColumn(t, m.table, m.columns[len(m.columns)-1])
					m.javaWrites()
				case m.random.IntN(4) == 0:
					m.javaWrites()
				case m.random.IntN(4) == 0:
					m.seen[m.random.IntN(2)] = len(m.columns)
				}
				m.clientsWrite()
				m.check()
			}
			t.Log(m.outcomes)
			require.Greater(t, m.outcomes[sluice.Applied], modelRounds)
			require.Positive(t, m.outcomes[sluice.NotApplied])
		})
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		realCluster: shared(t), t: t, random: rand.New(rand.NewPCG(seed, 0)), columns: []string{"a", "b"}, seen: [2]int{2, 2},
		deletes: seed%3 != 2, rows: map[modelKey]map[string]string{}, outcomes: map[sluice.Outcome]int{},
	}
	definition, hour := hourly(m.random.IntN(26)-11, []string{"a STRING", "a STRING NOT NULL", "a STRING"}[seed%3], "b STRING")
	if definition.Buckets = 2; !m.deletes {
		definition = definition.With("table.delete.behavior", "ignore")
	}
	m.table = m.newTable(t, definition.With("table.kv.format", []string{"COMPACTED", "INDEXED"}[m.random.IntN(2)]))
	m.hours = []string{hour(0), hour(2), hour(3), hour(0)[:4] + "-12-29"}
	m.clients = [2]*sluice.Client{m.open(t), m.open(t)}
	return m
}

func (m *model) value() string { return fmt.Sprint(m.random.Uint32()) }

// clientsWrite has both clients write at once. They share the ids out anew each time, so that each row has one order.
func (m *model) clientsWrite() {
	var results [2][]sluice.Result
	var writing sync.WaitGroup
	ids := m.random.Perm(modelIDs)
	for c, client := range m.clients {
		var records []*sluice.Record
		for range 1 + m.random.IntN(12) {
			records = append(records, m.record(ids[2*c+m.random.IntN(2)], m.columns[:m.seen[c]]))
		}
		writing.Go(func() { results[c] = client.Do(m.t.Context(), records) })
	}
	writing.Wait()
	for _, result := range slices.Concat(results[:]...) {
		require.NotEqual(m.t, sluice.Unknown, result.Outcome, "nothing is wrong with the cluster: %v", result.Err)
		if m.outcomes[result.Outcome]++; result.Outcome == sluice.Applied {
			m.apply(result.Record)
		}
	}
}

// record returns a random write, which the table may or may not take.
func (m *model) record(n int, columns []string) *sluice.Record {
	hour := m.hours[m.random.IntN(retainedHours)]
	if m.random.IntN(10) == 0 {
		hour = m.hours[retainedHours+m.random.IntN(len(m.hours)-retainedHours)]
	}
	r := put([]string{"", "fluss."}[m.random.IntN(2)]+m.table, modelKey{hour, n}.fields()...)
	r.Timestamp = time.Now().Add(time.Duration(m.random.IntN(96)-48) * time.Hour) // a skewed clock must not reorder writes
	switch kind := m.random.IntN(10); {
	case kind < 2 && slices.Contains(m.hours[:retainedHours], hour):
		if r.Op = sluice.Delete; kind == 0 {
			r.Fields = append(r.Fields, column(columns[m.random.IntN(len(columns))]))
		}
	default:
		for _, name := range columns {
			switch chance := m.random.IntN(20); {
			case kind < 4 && chance < 10:
			case chance == 18:
				r.Fields = append(r.Fields, null(name))
			case chance == 19 && kind == 9:
				r.Fields = append(r.Fields, sluice.Bool(name, true))
			default:
				r.Fields = append(r.Fields, text(name, m.value()))
			}
		}
	}
	return r
}

func (m *model) apply(r *sluice.Record) {
	key, named := modelKey{r.Fields[0].Text(), int(r.Fields[1].Int())}, r.Fields[2:]
	require.Contains(m.t, m.hours[:retainedHours], key.hour, "the server will drop this row")
	values := map[string]string{}
	maps.Copy(values, m.rows[key])
	for _, f := range named {
		if values[f.Name] = f.Text(); f.Kind() != messages.KindString {
			delete(values, f.Name)
		}
	}
	if m.rows[key] = values; r.Op == sluice.Delete && (len(named) == 0 || len(values) == 0) {
		delete(m.rows, key)
	}
}

func (m *model) javaWrites() {
	key := modelKey{m.hours[m.random.IntN(retainedHours)], m.random.IntN(modelIDs)}
	r, write := put(m.table, key.fields()...), m.java.Write
	for _, name := range m.columns {
		r.Fields = append(r.Fields, text(name, m.value()))
	}
	whole := javaRow(r.Fields...)
	if m.deletes && m.random.IntN(4) == 0 {
		r, write = remove(m.table, key.fields()...), m.java.Delete
	}
	require.NoError(m.t, write(m.t.Context(), m.table, whole))
	m.apply(r)
}

// check compares every row with what Java and the first client find. The second reads nothing,
// since a get of a newer row would tell it of the added columns.
func (m *model) check() {
	var keys []modelKey
	var javaKeys []cluster.FlussRow
	var gets []*sluice.Record
	for n := range retainedHours * modelIDs {
		key := modelKey{m.hours[n/modelIDs], n % modelIDs}
		keys, javaKeys, gets = append(keys, key), append(javaKeys, javaRow(key.fields()...)), append(gets, get(m.table, key.fields()...))
	}
	found, err := m.java.Lookup(m.t.Context(), m.table, javaKeys...)
	require.NoError(m.t, err)
	for i, result := range apply(m.t, m.clients[0], gets...) {
		values, exists := m.rows[keys[i]]
		require.Equal(m.t, exists, result.Found, keys[i])
		if !exists {
			require.JSONEq(m.t, "null", string(found[i]), keys[i])
			continue
		}
		want := keys[i].fields()
		for _, name := range m.columns {
			if value, set := values[name]; set {
				want = append(want, text(name, value))
			} else {
				want = append(want, null(name))
			}
		}
		requireRow(m.t, want, found[i])
		// The client leaves out columns that it has not seen, which must then be null.
		got := strings.TrimSuffix(string(javaRow(result.Fields...)), "]") + strings.Repeat(",null", len(want)-len(result.Fields)) + "]"
		requireRow(m.t, want, cluster.FlussRow(got))
	}
}
