//go:build clusters

package hbase

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
)

// cells are the values of one row, by "family:qualifier".
type cells map[string]string

// A model has, for each row, every state that the results so far allow.
type model map[string][]cells

func counter(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

func (c cells) dropFamily(family string) {
	maps.DeleteFunc(c, func(column, _ string) bool { return strings.HasPrefix(column, family+":") })
}

// after returns the row once a record has been applied to it. Fields must have their full names.
func (c cells) after(r *sluice.Record) cells {
	next := maps.Clone(c)
	if r.Op == sluice.Delete && len(r.Fields) == 0 {
		clear(next)
	}
	for _, f := range r.Fields {
		switch {
		case f.Name == hbase.TTL(0).Name:
		case f.Name == hbase.Family("").Name:
			next.dropFamily(f.Text())
		case r.Op == sluice.Delete || f.Kind() == sluice.Null("").Kind():
			delete(next, f.Name)
		case r.Op == sluice.Increment:
			next[f.Name] = counter(int64(binary.BigEndian.Uint64([]byte(next[f.Name]+counter(0)))) + f.Int())
		case r.Op == sluice.Append:
			next[f.Name] += f.Text()
		default:
			next[f.Name] = f.Text()
		}
	}
	return next
}

func (m model) record(r *sluice.Record, outcome sluice.Outcome) {
	var states []cells
	for _, state := range m[string(r.Key)] {
		if outcome != sluice.Applied {
			states = append(states, state)
		}
		if outcome != sluice.NotApplied {
			states = append(states, state.after(r))
		}
	}
	m[string(r.Key)] = states
}

// observe checks what the table shows, by "row/family:qualifier". From then on only that is allowed.
func (m model) observe(seen map[string]string) error {
	for row, states := range m {
		shown := cells{}
		for name, value := range seen {
			if column, ok := strings.CutPrefix(name, row+"/"); ok {
				shown[column] = value
			}
		}
		if !slices.ContainsFunc(states, func(state cells) bool { return maps.Equal(state, shown) }) {
			return fmt.Errorf("row %s shows %q, and the results allow only %q", row, shown, states)
		}
		m[row] = []cells{shown}
	}
	return nil
}
