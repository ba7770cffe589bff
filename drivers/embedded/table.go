package embedded

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/messages"
)

const (
	maxBuckets   = 1 << 17
	maxTableName = 255
)

// TableConfig describes a table. The zero value is a hashed table of one bucket.
//
// A hashed table is like a Kafka topic that can also be read by key: each
// bucket is a log with offsets, and recognises a batch that it already has.
// A ranged table is like one of HBase: rows of columns, cut into buckets by key.
type TableConfig struct {
	_ struct{}
	// Buckets is how many a hashed table has, up to 131,072. The default is 1.
	Buckets int
	// PerBatchSequences makes a hashed table number batches, as Fluss does, instead of records.
	PerBatchSequences bool
	// SpaceField names a string field whose value picks a logical part of a hashed
	// table. Clients look up each part by itself, but all share the table's buckets.
	SpaceField string

	// Ranged makes a ranged table. So does giving SplitKeys.
	Ranged bool
	// SplitKeys are the keys, in ascending order, at which the second and later buckets start.
	SplitKeys [][]byte

	// Nodes are the indexes of the nodes that the buckets are dealt to in turn. The default is all.
	Nodes []int
	// BatchBytes is the size of batch that clients are told to keep to, up to 4 MiB. The default is 1 MiB.
	BatchBytes int
	// Discard counts records instead of keeping them, so memory stays flat. Gets find nothing.
	Discard bool
}

// checked returns the config with its defaults, and sharing no memory with the caller's.
func (t TableConfig) checked(nodes int) (TableConfig, error) {
	t.Ranged = t.Ranged || len(t.SplitKeys) > 0
	if t.Ranged && (t.Buckets != 0 || t.PerBatchSequences || t.SpaceField != "") {
		return t, errors.New("a ranged table takes no Buckets, PerBatchSequences or SpaceField")
	}
	t.Buckets, t.BatchBytes = cmp.Or(t.Buckets, len(t.SplitKeys)+1), cmp.Or(t.BatchBytes, 1<<20)
	t.Nodes, t.SplitKeys = slices.Clone(t.Nodes), slices.Clone(t.SplitKeys)
	switch {
	case t.Buckets < 1 || t.Buckets > maxBuckets:
		return t, fmt.Errorf("there are %d Buckets, and must be from 1 to %d", t.Buckets, maxBuckets)
	case t.BatchBytes < 1 || t.BatchBytes > wire.MaxRecord:
		return t, fmt.Errorf("BatchBytes is %d, and must be from 1 to %d", t.BatchBytes, wire.MaxRecord)
	case len(t.SpaceField) > maxTableName:
		return t, fmt.Errorf("SpaceField has more than %d bytes", maxTableName)
	case slices.ContainsFunc(t.Nodes, func(i int) bool { return i < 0 || i >= nodes }):
		return t, fmt.Errorf("Nodes are %v, and each must be from 0 to %d", t.Nodes, nodes-1)
	}
	var previous []byte
	for i, key := range t.SplitKeys {
		if bytes.Compare(previous, key) >= 0 || len(key) > maxRowKey {
			return t, fmt.Errorf("SplitKeys[%d] must have 1 to %d bytes and be above the one before it", i, maxRowKey)
		}
		t.SplitKeys[i], previous = bytes.Clone(key), key
	}
	return t, nil
}

// A Table is a table of a Cluster.
type Table struct {
	cluster *Cluster
	name    string
	config  TableConfig
	id      int64

	buckets  []*Bucket // by number, or by key
	serials  int
	faults   tableFaults
	counters Counters
	// A ranged table keeps its data here, so that a split or a merge moves none.
	rows map[string]*row
	log  []chunk
}

type tableFaults struct {
	maxBatchBytes int
	invalid       func(*messages.Record) bool
	quotas        []meter // by node
}

// CreateTable creates a table. Its name has 1 to 255 bytes.
func (c *Cluster) CreateTable(name string, config TableConfig) (*Table, error) {
	config, err := config.checked(len(c.nodes))
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !validTableName(name):
		return nil, fmt.Errorf("embedded: a table's name has %d bytes, and must have from 1 to %d", len(name), maxTableName)
	case err != nil:
		return nil, fmt.Errorf("embedded: table %q: %w", name, err)
	case c.tables[name] != nil:
		return nil, fmt.Errorf("embedded: table %q exists already", name)
	}
	return c.createTable(name, config), nil
}

func validTableName(name string) bool { return name != "" && len(name) <= maxTableName }

func (c *Cluster) createTable(name string, config TableConfig) *Table {
	t := &Table{cluster: c, name: name, config: config, id: c.newID(), rows: map[string]*row{}}
	t.grow(config.Buckets)
	for i, key := range config.SplitKeys {
		t.buckets[i].end, t.buckets[i+1].start = key, key
	}
	c.tables[name] = t
	return t
}

func (t *Table) grow(buckets int) {
	for range buckets {
		t.buckets = append(t.buckets, t.newBucket(t.home(t.serials), nil, nil))
	}
}

// home returns the node that the serial'th bucket is dealt to.
func (t *Table) home(serial int) *Node {
	if homes := t.config.Nodes; len(homes) > 0 {
		return t.cluster.nodes[homes[serial%len(homes)]]
	}
	return t.cluster.nodes[serial%len(t.cluster.nodes)]
}

func (t *Table) newBucket(node *Node, start, end []byte) *Bucket {
	b := &Bucket{table: t, id: t.cluster.newID(), serial: t.serials, start: start, end: end, node: node, version: 1}
	t.serials++
	t.cluster.buckets[b.id] = b
	return b
}

// Bucket returns bucket i: by number in a hashed table, and in order of key in a
// ranged one. It panics if there is none.
func (t *Table) Bucket(i int) *Bucket {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	return t.buckets[i]
}

// Buckets returns the table's present buckets, in the order of Bucket.
func (t *Table) Buckets() []*Bucket {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	return slices.Clone(t.buckets)
}

// BucketOf returns the bucket that a key belongs to.
func (t *Table) BucketOf(key []byte) *Bucket {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	if t.config.Ranged {
		return t.buckets[t.rangeOf(key)]
	}
	return t.buckets[hashKey(key)%uint32(len(t.buckets))]
}

func (t *Table) rangeOf(key []byte) int {
	return sort.Search(len(t.buckets), func(i int) bool { return bytes.Compare(t.buckets[i].start, key) > 0 }) - 1
}

// Drop deletes the table, so that its name can be used again. This handle can still read what it stored.
func (t *Table) Drop() {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	if t.cluster.tables[t.name] == t {
		delete(t.cluster.tables, t.name)
		t.retire(t.buckets)
	}
}

func (t *Table) retire(buckets []*Bucket) {
	for _, b := range buckets {
		delete(t.cluster.buckets, b.id)
	}
}

// reshape changes the buckets of a table that is of the given kind and not dropped.
func (t *Table) reshape(ranged bool, change func() error) (err error) {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	switch {
	case t.cluster.tables[t.name] != t:
		err = messages.ErrNoSuchTable
	case ranged && !t.config.Ranged:
		err = errors.New("it is not ranged")
	case !ranged && t.config.Ranged:
		err = errors.New("it is not hashed")
	default:
		err = change()
	}
	if err != nil {
		return fmt.Errorf("embedded: table %q: %w", t.name, err)
	}
	return nil
}

// AddBuckets adds buckets to a hashed table. As in Kafka, keys then hash differently and no record moves.
func (t *Table) AddBuckets(count int) error {
	return t.reshape(false, func() error {
		if room := maxBuckets - len(t.buckets); count < 0 || count > room {
			return fmt.Errorf("cannot add %d buckets, only from 0 to %d", count, room)
		}
		t.grow(count)
		return nil
	})
}

// Split replaces the range that holds key by two new buckets, of which the upper
// starts at key. They are on the same node, with no switch on and counters at zero.
func (t *Table) Split(key []byte) error {
	return t.reshape(true, func() error {
		i := t.rangeOf(key)
		old := t.buckets[i]
		switch {
		case len(key) > maxRowKey || len(t.buckets) == maxBuckets:
			return fmt.Errorf("a split key has at most %d bytes, and a table %d buckets", maxRowKey, maxBuckets)
		case bytes.Equal(old.start, key):
			return fmt.Errorf("a bucket starts at %q already", key)
		}
		key := bytes.Clone(key)
		t.retire(t.buckets[i : i+1])
		t.buckets = slices.Replace(t.buckets, i, i+1, t.newBucket(old.node, old.start, key), t.newBucket(old.node, key, old.end))
		return nil
	})
}

// Merge replaces the range that holds key and the one below it by one new bucket, on the lower one's node.
func (t *Table) Merge(key []byte) error {
	return t.reshape(true, func() error {
		i := t.rangeOf(key)
		if i == 0 {
			return fmt.Errorf("there is no bucket below that of %q", key)
		}
		lower, upper := t.buckets[i-1], t.buckets[i]
		t.retire(t.buckets[i-1 : i+1])
		t.buckets = slices.Replace(t.buckets, i-1, i+1, t.newBucket(lower.node, lower.start, upper.end))
		return nil
	})
}

// SetQuota makes each node reject the table's writes beyond a rate and say how long to wait,
// as HBase does. Several records of more than a second's worth together never fit.
func (t *Table) SetQuota(bytesPerSecond int) {
	t.cluster.locked(func() {
		t.faults.quotas = nil
		if bytesPerSecond > 0 {
			t.faults.quotas = slices.Repeat([]meter{{bytesPerSecond: bytesPerSecond}}, len(t.cluster.nodes))
		}
	})
}

// LimitBatches makes the table refuse a batch of more bytes as too large, without telling clients the limit.
func (t *Table) LimitBatches(bytes int) { t.cluster.locked(func() { t.faults.maxBatchBytes = bytes }) }

// Reject makes the table refuse the writes for which invalid returns true: with
// their whole batch in a hashed table, and alone in a ranged one. invalid must
// not keep or change the record, nor call the cluster. nil turns it off.
func (t *Table) Reject(invalid func(*messages.Record) bool) {
	t.cluster.locked(func() { t.faults.invalid = invalid })
}

// ForgetProducers drops the sequence numbers of all producers. The next batch
// of each is taken whatever its number, even if it is a duplicate.
func (t *Table) ForgetProducers() {
	t.cluster.locked(func() {
		for _, b := range t.buckets {
			b.producers = nil
		}
	})
}
