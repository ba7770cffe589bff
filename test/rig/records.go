package rig

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// A Table is a table of the cluster, and a source of records for it.
type Table struct {
	*embedded.Table
	Name   string
	config embedded.TableConfig
	rig    *Rig
	rows   int
}

// Kinds has a configuration for each way in which a table keeps order.
func Kinds(buckets int) map[string]embedded.TableConfig {
	return map[string]embedded.TableConfig{
		"numbered records": {Buckets: buckets},
		"numbered batches": {Buckets: buckets, PerBatchSequences: true},
		"ranged":           Ranges(buckets),
	}
}

// Ranges describes a ranged table in which bucket i starts at Row(i, 0).
func Ranges(buckets int) embedded.TableConfig {
	config := embedded.TableConfig{Ranged: true}
	for i := 1; i < buckets; i++ {
		config.SplitKeys = append(config.SplitKeys, Row(i, 0))
	}
	return config
}

// Row returns the nth key of a bucket of a table made with Ranges.
func Row(bucket, n int) []byte { return fmt.Appendf(nil, "%04d-%06d", bucket, n) }

// Table creates a table. Bucket i is on node i, modulo the number of nodes.
func (r *Rig) Table(name string, config embedded.TableConfig) *Table {
	r.t.Helper()
	if config.Nodes == nil {
		for i := range r.Cluster.Nodes() {
			config.Nodes = append(config.Nodes, i)
		}
	}
	created, err := r.Cluster.CreateTable(name, config)
	r.NoError(err)
	t := &Table{Table: created, Name: name, config: config, rig: r}
	r.tables = append(r.tables, t)
	return t
}

// Hashed creates the hashed table "orders".
func (r *Rig) Hashed(buckets int) *Table {
	return r.Table("orders", embedded.TableConfig{Buckets: buckets})
}

// Ranged creates the ranged table "rows".
func (r *Rig) Ranged(buckets int) *Table { return r.Table("rows", Ranges(buckets)) }

// Records are made by a Table. The Tag of each is its *Fate.
type Records []*sluice.Record

// Puts returns writes to one bucket, each with a key and a value of its own.
func (t *Table) Puts(bucket, count int) Records {
	records := make(Records, count)
	for i := range records {
		t.rows++
		records[i] = t.rig.record(t.Name, Row(bucket, t.rows))
		if !t.config.Ranged {
			records[i].Bucket = sluice.BucketNumber(bucket)
		}
	}
	return records
}

// Spread returns so many rounds of one write to each bucket.
func (t *Table) Spread(rounds int) (records Records) {
	buckets := len(t.Buckets())
	for i := range rounds * buckets {
		records = append(records, t.Puts(i%buckets, 1)...)
	}
	return records
}

// Keyed returns a write for each key, which picks the bucket.
func (t *Table) Keyed(keys ...[]byte) (records Records) {
	for _, key := range keys {
		records = append(records, t.rig.record(t.Name, bytes.Clone(key)))
	}
	return records
}

// Gets returns a read of each key.
func (t *Table) Gets(keys ...[]byte) Records {
	return t.Keyed(keys...).With(func(r *sluice.Record) { r.Op, r.Value = sluice.Get, nil })
}

// Adopt puts a record that was made elsewhere, and that stores nothing in a table, in the books.
func (r *Rig) Adopt(record *sluice.Record) Records {
	record.Tag = r.record(record.Table, record.Key).Tag
	return Records{record}
}

// record returns a write whose value is its place in the books.
func (r *Rig) record(table string, key []byte) *sluice.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	fate := &Fate{resolved: make(chan struct{})}
	record := &sluice.Record{Table: table, Key: key, Value: strconv.AppendInt(nil, int64(len(r.fates)), 10), Tag: fate}
	r.fates = append(r.fates, fate)
	return record
}

// With changes each record, and returns them.
func (rs Records) With(change func(*sluice.Record)) Records {
	for _, r := range rs {
		change(r)
	}
	return rs
}

// Sized pads each value to so many bytes.
func (rs Records) Sized(size int) Records {
	return rs.With(func(r *sluice.Record) {
		padded := make([]byte, size)
		copy(padded, r.Value)
		r.Value = padded
	})
}

// Within gives each record a deadline, d from now.
func (rs Records) Within(d time.Duration) Records {
	return rs.With(func(r *sluice.Record) { r.Deadline = time.Now().Add(d) })
}

// A Fate is what the rig knows of one record. Read it once the record has its result.
type Fate struct {
	sluice.Result
	// Key is the record's. The rig, like any owner may, overwrites a record's bytes when it gets them back.
	Key []byte
	// Submitted is when the record was handed over, and Took how much later its result came.
	Submitted time.Time
	Took      time.Duration
	// Refused says that Send or TrySend returned the error.
	Refused bool

	op           sluice.Op
	checksum     uint32
	sender, turn int
	taken        bool
	results      int
	resolved     chan struct{}
}

// FateOf returns the fate of a record that a Table made.
func FateOf(r *sluice.Record) *Fate { return r.Tag.(*Fate) }

// offer notes a record as it is about to be handed over.
func (r *Rig) offer(record *sluice.Record, sender int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turns++
	f := FateOf(record)
	f.Key, f.op, f.checksum = bytes.Clone(record.Key), record.Op, crc32.ChecksumIEEE(record.Value)
	f.Submitted, f.sender, f.turn = time.Now(), sender, r.turns
}

// owe notes that the client has taken a record, and owes it a result.
func (r *Rig) owe(record *sluice.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	FateOf(record).taken = true
}

func (r *Rig) resolve(result sluice.Result) {
	clear(result.Record.Key)
	clear(result.Record.Value)
	r.mu.Lock()
	defer r.mu.Unlock()
	f := FateOf(result.Record)
	if f.results++; f.results == 1 {
		f.Result, f.Took = result, time.Since(f.Submitted)
		close(f.resolved)
	}
}
