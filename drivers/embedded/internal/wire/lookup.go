package wire

import (
	"math"

	"github.com/sluice/sluice/internal/driver"
)

const (
	// MaxNodes bounds the nodes of a cluster.
	MaxNodes = 1024
	// MaxQueries bounds the queries of a lookup.
	MaxQueries = 64
	// PlaceBytes is at least the memory that a Place takes once it is decoded, without its keys.
	PlaceBytes = 224
)

// Members opens every answer on a lookup connection.
type Members struct {
	Nodes []driver.Node
	// Self is the index of the node that answers.
	Self int
}

func (w *Writer) node(n driver.Node) {
	w.Text(n.ID)
	w.Text(n.Addr)
}

func (r *Reader) node() driver.Node {
	n := driver.Node{ID: r.Text(), Addr: r.Text()}
	r.Require(n.ID != "" && n.Addr != "", "a node has no name or no address")
	return n
}

func (w *Writer) Members(m Members) {
	w.Count(len(m.Nodes))
	for _, n := range m.Nodes {
		w.node(n)
	}
	w.Count(m.Self)
}

func (r *Reader) Members() Members {
	nodes := make([]driver.Node, r.Between(1, MaxNodes))
	for i := range nodes {
		nodes[i] = r.node()
	}
	return Members{Nodes: nodes, Self: int(r.Between(0, int64(len(nodes)-1)))}
}

// A Query asks for the buckets of a table. It is answered with a Status, and
// after OK with a Schema, a count and that many places.
type Query struct {
	Table   string
	Key     []byte
	Writing bool
}

func (w *Writer) Query(q Query) {
	w.Text(q.Table)
	w.Bytes(q.Key)
	w.Bool(q.Writing)
}

func (r *Reader) Query() Query { return Query{Table: r.Text(), Key: r.View(), Writing: r.Bool()} }

// A Schema is what never changes about a table.
type Schema struct {
	ID         int64
	Ranged     bool
	PerBatch   bool
	BatchBytes int
	SpaceField string
}

func (w *Writer) Schema(s Schema) {
	w.Int(s.ID)
	w.Bool(s.Ranged)
	w.Bool(s.PerBatch)
	w.Count(s.BatchBytes)
	w.Text(s.SpaceField)
}

func (r *Reader) Schema() Schema {
	return Schema{ID: r.Int(), Ranged: r.Bool(), PerBatch: r.Bool(), BatchBytes: int(r.Between(1, MaxRecord)), SpaceField: r.Text()}
}

// A Place is where one bucket is.
type Place struct {
	// ID is unique in the cluster, and grows from one bucket made to the next.
	ID int64
	// Serial counts the buckets that the table has ever had.
	Serial     int
	Start, End []byte
	// Node is an index into the Members, or -1.
	Node    int
	Version int64
}

func (w *Writer) Place(p Place) {
	w.Int(p.ID)
	w.Count(p.Serial)
	w.Bytes(p.Start)
	w.Bytes(p.End)
	w.Count(p.Node)
	w.Int(p.Version)
}

// Place reads a place in a cluster of so many nodes.
func (r *Reader) Place(nodes int) Place {
	return Place{
		ID: r.Int(), Serial: int(r.Between(0, math.MaxInt32)), Start: r.Bytes(), End: r.Bytes(),
		Node: int(r.Between(-1, int64(nodes-1))), Version: r.Int(),
	}
}
