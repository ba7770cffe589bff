package embedded

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixedMutes map[string]time.Duration

func (m fixedMutes) Left(id string) time.Duration       { return m[id] }
func (m fixedMutes) Mute(id string, wait time.Duration) { m[id] = wait }

// A rig plays the engine against the table "t", whose first bucket is on node 0 of two.
type rig struct {
	*testing.T
	cluster *Cluster
	table   *Table
	node    *Node
	bucket  *Bucket
	events  []Event

	mutes  fixedMutes
	remote driver.Cluster
	conn   *drivertest.Conn
	// next is the batch that send fills. Its sequence advances when one is applied.
	next driver.Batch
	id   int32
}

func newRig(t *testing.T, inMemory bool, config TableConfig) *rig {
	r := &rig{T: t, mutes: fixedMutes{}}
	var err error
	r.cluster, err = Start(ClusterConfig{Nodes: 2, InMemory: inMemory, Observe: func(e Event) { r.events = append(r.events, e) }})
	require.NoError(t, err)
	t.Cleanup(r.cluster.Close)
	r.table, err = r.cluster.CreateTable("t", config)
	require.NoError(t, err)
	r.node, r.bucket = r.cluster.Node(0), r.table.Bucket(0)
	r.remote, err = r.cluster.Driver().Open(t.Context(), driver.Settings{Mutes: r.mutes, RequestTimeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { r.remote.Close() })
	r.next.Identity, err = r.remote.Identity(t.Context(), nil, driver.Identity{})
	require.NoError(t, err)
	r.aim("")
	return r
}

func inBubble(t *testing.T, config TableConfig, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t, true, config)) })
}

func (r *rig) locate(key string) driver.Located {
	return r.remote.Locate(r.Context(), []driver.Query{{Table: "t", Key: []byte(key), Known: r.next.Table}})[0]
}

// aim connects to the range of key, or to bucket 0 of a hashed table.
func (r *rig) aim(key string) {
	located := r.locate(key)
	require.NoError(r, located.Err)
	at := located.Locations[0]
	if located.Table.Traits().Ranged {
		at = located.Locations[len(located.Locations)-1]
	}
	conn, err := r.remote.Dial(r.Context(), at.Node)
	require.NoError(r, err)
	r.Cleanup(func() { conn.Close() })
	r.conn, r.next.Table, r.next.Handle = &drivertest.Conn{Conn: conn}, located.Table, at.Handle
}

// send sends a batch, or a probe if there are no records.
func (r *rig) send(records ...*messages.Record) {
	r.id++
	req := driver.Request{ID: r.id}
	if r.next.Records = records; len(records) > 0 {
		batch := r.next
		if batch.Stamps == nil {
			batch.Stamps = make([]int64, len(records))
		}
		req.Batches = []*driver.Batch{&batch}
	}
	require.NoError(r, r.conn.Send(&req))
}

func (r *rig) read() driver.Response {
	resp, err := r.conn.Receive()
	require.NoError(r, err)
	return resp
}

func (r *rig) do(records ...*messages.Record) driver.Verdict {
	r.send(records...)
	v := r.read().Verdicts[0]
	if v.Action == driver.Done && len(records) > 0 && records[0].Op != messages.Get {
		r.next.Sequence += int32(len(records))
	}
	return v
}

func (r *rig) stored() (keys []string) {
	for e := range r.table.Entries() {
		keys = append(keys, string(e.Key))
	}
	return keys
}

func put(key string, fields ...messages.Field) *messages.Record {
	return &messages.Record{Key: []byte(key), Value: []byte("value of " + key), Fields: fields}
}

func op(op messages.Op, key string, fields ...messages.Field) *messages.Record {
	return &messages.Record{Op: op, Key: []byte(key), Fields: fields}
}

func keys(texts ...string) (keys [][]byte) {
	for _, text := range texts {
		keys = append(keys, []byte(text))
	}
	return keys
}
