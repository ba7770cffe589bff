package fluss

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

const allReplicas = -1

// firstHistorical has the first version of each API that knows of original partitions.
var firstHistorical = map[flusswire.API]int16{flusswire.ProduceLog: 1, flusswire.PutKV: 3}

var errNoHistoricalWrites = errors.New("the partition has expired, and the server is older than 1.0, which added historical writes")

// A manifest is what must be remembered of a request to understand its answer.
type manifest struct {
	id      int32
	api     flusswire.API
	entries []entry // sorted by address
	// listed has, for each get that names columns, their names. It is empty if none does.
	listed [][]string
	// tooOld says that the server cannot take the batches, so that the request went without them.
	tooOld bool
}

// An entry is one batch of a request.
type entry struct {
	address
	latest *table
	// batch is its place in the driver.Request, and first that of its first record among all.
	batch, first, records int
	answered              bool
}

type address struct {
	partition int64
	bucket    int32
}

func (e entry) compare(to address) int {
	return cmp.Or(cmp.Compare(e.partition, to.partition), cmp.Compare(e.bucket, to.bucket))
}

// An encoder writes requests, one over the other, into the same buffer.
type encoder struct {
	versions      map[flusswire.API]int16
	timeoutMillis int64
	frame         flusswire.Message
	binding       binding
	arrow         flussrow.ArrowWriter
}

func newEncoder(versions map[flusswire.API]int16, timeout time.Duration) encoder {
	return encoder{versions: versions, timeoutMillis: min(max(timeout.Milliseconds(), 1), math.MaxInt32)}
}

// shrink keeps one huge record from staying in memory for good.
func (e *encoder) shrink() {
	if max(cap(e.frame), e.arrow.Largest()) > 2*requestBytes {
		e.frame, e.arrow = nil, flussrow.ArrowWriter{}
	}
}

// encode leaves req in e.frame, and describes it in m. All its batches have one lane, and so one table.
func (e *encoder) encode(req *driver.Request, m *manifest) {
	defer e.binding.release()
	t, _ := req.Probe.(*table)
	var first *messages.Record
	if len(req.Batches) > 0 {
		t, first = req.Batches[0].Table.(*table), req.Batches[0].Records[0]
	}
	*m = manifest{id: req.ID, api: t.writeAPI(), entries: m.entries[:0]}
	if first != nil && first.Op == messages.Get {
		m.api = flusswire.Lookup
	}
	buckets := e.begin(m, t, first)
	// The answer then fails all batches, so none of them may be sent.
	m.tooOld = e.versions[m.api] < firstHistorical[m.api] &&
		slices.ContainsFunc(req.Batches, func(b driver.Batch) bool { return b.Handle.(*bucket).historical })

	records := 0
	for i := range req.Batches {
		batch := &req.Batches[i]
		b := batch.Handle.(*bucket)
		m.entries = append(m.entries, entry{address{b.partition, b.number}, b.latest, i, records, len(batch.Records), false})
		if m.api == flusswire.Lookup {
			m.noteListed(batch.Records, records)
		}
		records += len(batch.Records)
		if !m.tooOld {
			e.appendBucket(buckets, m.api, batch, b)
		}
	}
	slices.SortFunc(m.entries, func(a, b entry) int { return a.compare(b.address) })
}

// begin writes all of a request but its buckets, and returns the number of their field.
func (e *encoder) begin(m *manifest, t *table, first *messages.Record) protowire.Number {
	e.frame = flusswire.BeginFrame(e.frame, m.api, e.versions[m.api], m.id)
	if m.api == flusswire.Lookup {
		e.frame = e.frame.Int(1, t.info.ID)
		return 2
	}
	e.frame = e.frame.Int(1, allReplicas).Int(2, t.info.ID).Int(3, e.timeoutMillis)
	if m.api == flusswire.ProduceLog {
		return 4
	}
	if first != nil && e.bind(t, first).isPartial(t, first) {
		frame, start := e.frame.Begin(4)
		for column, named := range e.binding.named {
			if named {
				frame = protowire.AppendVarint(frame, uint64(column))
			}
		}
		e.frame = frame.End(start)
	}
	return 5
}

// bind is for a record that Route has accepted.
func (e *encoder) bind(t *table, r *messages.Record) *binding {
	_ = e.binding.bind(t, r)
	return &e.binding
}

func (e *encoder) appendBucket(field protowire.Number, api flusswire.API, batch *driver.Batch, b *bucket) {
	frame, start := e.frame.Begin(field)
	if b.partition != flusswire.None {
		frame = frame.Int(1, b.partition)
	}
	frame = frame.Int(2, int64(b.number))
	t := batch.Table.(*table)
	if api == flusswire.Lookup {
		for _, r := range batch.Records {
			frame = frame.Bytes(3, e.bind(t, r).encodeKey(&t.StoredKey))
		}
	} else {
		frame = e.appendBatch(frame, t, batch)
	}
	if b.historical {
		frame = frame.Text(4, batch.Space)
	}
	e.frame = frame.Int(5, int64(b.count)).End(start)
}

func (e *encoder) appendBatch(frame flusswire.Message, t *table, batch *driver.Batch) flusswire.Message {
	frame, start := frame.Begin(3)
	header := flussrow.Header{Schema: t.info.Schema, Writer: batch.Identity.ID, Sequence: batch.Sequence, Records: int32(len(batch.Records))}
	if t.HasPrimaryKey() {
		frame = e.appendKVRecords(flussrow.BeginKVBatch(frame), t, batch.Records)
		flussrow.SealKVBatch(frame[start:], header)
	} else {
		frame = e.appendLogRecords(flussrow.BeginLogBatch(frame), t, batch.Records)
		flussrow.SealLogBatch(frame[start:], header)
	}
	return frame.End(start)
}

func (e *encoder) appendKVRecords(buf []byte, t *table, records []*messages.Record) []byte {
	for i, r := range records {
		driver.Warm(records, i)
		b := e.bind(t, r)
		row := b.row
		if r.Op == messages.Delete {
			row = nil
		}
		buf = t.Row.AppendKVRecord(buf, b.encodeKey(&t.StoredKey), row, t.Format)
	}
	return buf
}

func (e *encoder) appendLogRecords(buf []byte, t *table, records []*messages.Record) []byte {
	if t.Format != flussrow.Arrow {
		for i, r := range records {
			driver.Warm(records, i)
			buf = t.Row.AppendLogRecord(buf, e.bind(t, r).row, t.Format)
		}
		return buf
	}
	e.arrow.Reset(t.Row)
	for i, r := range records {
		if driver.Warm(records, i); t.isPair(r) {
			e.arrow.AddPair(t.keyColumn, r.Key, r.Value)
		} else {
			e.arrow.Add(e.bind(t, r).row)
		}
	}
	return e.arrow.AppendMessage(buf, t.Codec)
}
