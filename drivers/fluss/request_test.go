package fluss

import (
	"bytes"
	"crypto/rand"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/gather"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

const (
	plainColumns = `"columns":[{"name":"key","data_type":{"type":"BYTES"}},{"name":"value","data_type":{"type":"BYTES"}}`
	typedColumns = plainColumns + `,{"name":"day","data_type":{"type":"DATE"}},{"name":"unused","data_type":{"type":"INTEGER"}},
		{"name":"prices","data_type":{"type":"ARRAY","element_type":{"type":"DECIMAL","precision":30,"scale":2}}},
		{"name":"tags","data_type":{"type":"MAP","key_type":{"type":"STRING"},"value_type":{"type":"INTEGER"}}}`
	keyedTable = `{"schema":{` + plainColumns + `],"primary_key":["key"]}}`
)

func logTable(property, value string) string {
	return `{"schema":{` + plainColumns + `]},"properties":{"` + property + `":"` + value + `"}}`
}

var writeCases = map[string]string{
	"Arrow ZSTD":  logTable("table.log.format", "ARROW"),
	"Arrow LZ4":   logTable("table.log.arrow.compression.type", "LZ4_FRAME"),
	"Arrow NONE":  logTable("table.log.arrow.compression.type", "NONE"),
	"INDEXED":     logTable("table.log.format", "INDEXED"),
	"COMPACTED":   logTable("table.log.format", "COMPACTED"),
	"upsert":      keyedTable,
	"typed Arrow": `{"schema":{` + typedColumns + `]},"partition_key":["day"]}`,
	"auto-partitioned": `{"schema":{` + typedColumns + `]},"partition_key":["day"],
		"properties":{"table.auto-partition.enabled":"true","table.auto-partition.time-format":"yyyy-MM-dd"}}`,
	"typed partial put": `{"schema":{` + typedColumns + `],"primary_key":["day","key"]},"partition_key":["day"]}`,
}

func tableOf(t require.TestingT, description string) *table {
	config := New(Config{}).(flussDriver).config
	described, err := newTable(config, flusswire.Path{}, flusswire.TableInfo{Schema: 1, JSON: []byte(description)})
	require.NoError(t, err)
	return described
}

// writerOf returns a function that routes and encodes a batch of random rows of 116 bytes.
func writerOf(t require.TestingT, description string, count int) func() {
	described := tableOf(t, description)
	records := make([]*messages.Record, count)
	for i := range records {
		random := make([]byte, 116)
		rand.Read(random)
		records[i] = &messages.Record{Key: random[:16], Value: random[16:]}
		if described.IsPartitioned() {
			records[i].Fields = []messages.Field{
				messages.List("prices", messages.Decimal("", big.NewInt(int64(i)), 1)), messages.Time("day", time.Now().Truncate(24*time.Hour)),
				messages.Map("tags", messages.String("", "b"), messages.Null(""), messages.String("", "a"), messages.Null("")),
			}
		}
	}
	req := &driver.Request{Batches: []*driver.Batch{{Table: described, Handle: &bucket{latest: described}, Records: records}}}
	e, frame := newEncoder(nil, time.Second), new(gather.Frame)
	return func() {
		for _, r := range records {
			if _, _, err := described.Route(r); err != nil {
				require.NoError(t, err)
			}
		}
		if err := drivertest.Encode(&e, req.Batches...); err != nil {
			require.NoError(t, err)
		}
		frame.Reset()
		e.fill(frame, req)
	}
}

func BenchmarkRouteAndEncode(b *testing.B) {
	const count = 500
	for name, description := range writeCases {
		b.Run(name, func(b *testing.B) {
			write := writerOf(b, description, count)
			for b.ReportAllocs(); b.Loop(); {
				write()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/record")
		})
	}
}

func TestRouteSaysWhatIsWrongWithARecord(t *testing.T) {
	described, key := tableOf(t, keyedTable), []byte("k")
	for mention, r := range map[string]messages.Record{
		`column "key" is given twice`:           {Key: key, Fields: []messages.Field{messages.String("key", "k")}},
		`column "key", BYTES: it is part of`:    {Value: key},
		"a put needs a value":                   {Key: key, Fields: []messages.Field{messages.Column("value")}},
		"cannot be deleted by itself":           {Op: messages.Delete, Key: key, Fields: []messages.Field{messages.Column("key")}},
		"its value cannot name a row":           {Op: messages.Get, Key: key, Fields: []messages.Field{messages.String("value", "v")}},
		`the table has no column "other"`:       {Op: messages.Get, Key: key, Fields: []messages.Field{messages.Column("other")}},
		"Fluss has no append, only put, delete": {Op: messages.Append, Key: key},
	} {
		_, _, err := described.Route(&r)
		require.ErrorContains(t, err, mention)
	}
}

func TestTheShortCutForAKeyAndAValueChangesNoRoute(t *testing.T) {
	for _, description := range []string{keyedTable, writeCases["INDEXED"], `{"schema":{` + plainColumns + `]},"bucket_key":["key"]}`} {
		described := tableOf(t, description)
		for length := range 200 {
			r := &messages.Record{Key: bytes.Repeat([]byte{byte(255 - length)}, length), Value: make([]byte, length)}
			want, path, err := described.route(new(binding), r)
			require.NoError(t, err)
			if got, taken := described.routePair(r); taken || length < 128 {
				require.Equal(t, want, got)
				require.Equal(t, driver.Path{Lane: described.fullLane}, path)
			}
		}
	}
}

func FuzzDecodeAnswer(f *testing.F) {
	described := tableOf(f, keyedTable)
	both := func(first flusswire.Message) []byte {
		return flusswire.Message{}.Bytes(1, first.Int(2, 0)).Bytes(1, flusswire.Message{}.Int(2, 1).Int(3, 72).Text(4, "why"))
	}
	f.Add(both(flusswire.Message{}.Int(5, 12)), uint8(0))
	f.Add(both(flusswire.Message{}.Float(6, 0.5)), uint8(1))
	f.Add(both(flusswire.Message{}.Bytes(5, nil).Bytes(5, flusswire.Message{}.Text(1, "\x01\x00\x00\x01k\x01v"))), uint8(2))
	f.Add(both(flusswire.Message{}.Bytes(5, nil).Bytes(5, bytes.Repeat(flusswire.Message{}.Text(1, "\x01\x00\x00\x01k\x01v"), 2))), uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, kind uint8) {
		m := manifest{api: []flusswire.API{flusswire.ProduceLog, flusswire.PutKV, flusswire.Lookup, flusswire.PrefixLookup}[kind%4]}
		for i := range 2 {
			m.entries = append(m.entries, entry{address: address{flusswire.None, int32(i)}, latest: described, batch: i, records: 2})
		}
		m.entries[0].listed = [][]string{nil, {"value"}}
		var resp driver.Response
		if err := m.decode(flusswire.Answer{Body: body}, &resp); err != nil {
			require.ErrorIs(t, err, flusswire.ErrMalformed)
			return
		}
		require.Len(t, resp.Verdicts, 2)
		for _, v := range resp.Verdicts {
			require.Equal(t, v.Action == driver.Done, v.Err == nil)
			require.True(t, v.Signal.Pressure >= 0 && v.Signal.Pressure <= 1 && v.Offset >= -1)
			require.Contains(t, []int{0, 2}, len(v.Answers))
		}
	})
}

func TestADeleteThatListsAllColumnsNamesThem(t *testing.T) {
	described := tableOf(t, keyedTable)
	r := &messages.Record{Op: messages.Delete, Key: []byte("k"), Fields: []messages.Field{messages.Column("value")}}
	_, path, err := described.Route(r)
	require.NoError(t, err)
	require.NotEqual(t, described.lane, path.Lane, "it would share a request with deletes of whole rows")

	frame, _ := frameOf(t, &driver.Batch{Table: described, Handle: &bucket{latest: described}, Records: []*messages.Record{r}})
	require.True(t, bytes.Contains(frame, flusswire.Message{}.Int(3, 1000).Bytes(4, []byte{0, 1})), "the columns follow the timeout")
}

func frameOf(t *testing.T, batches ...*driver.Batch) ([]byte, *manifest) {
	e, frame, m, req := newEncoder(nil, time.Second), new(gather.Frame), new(manifest), &driver.Request{Batches: batches}
	require.NoError(t, drivertest.Encode(&e, batches...))
	e.fill(frame, req)
	m.list(req, &e)
	return bytes.Join(frame.Pieces(), nil), m
}
