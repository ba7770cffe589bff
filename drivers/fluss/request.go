package fluss

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/gather"
)

const allReplicas = -1

// firstHistorical has the first version of each API that knows of original partitions.
var firstHistorical = map[flusswire.API]int16{flusswire.ProduceLog: 1, flusswire.PutKV: 3}

var errNoHistoricalWrites = errors.New("the partition has expired, and the server is older than 1.0, which added historical writes")

// A manifest lists the batches of a request, so that its answer can be matched to them.
type manifest struct {
	id      int32
	api     flusswire.API
	entries []entry // sorted by address
	// unsent says why the server cannot take the batches, if the request went without them.
	unsent error
	// decoded is the memory that the rows found by prefix take so far.
	decoded int
}

// An entry is one batch of a request.
type entry struct {
	address
	latest *table
	// listed has the names of the columns that each get asks for, as far as the last get that names any.
	listed [][]string
	// batch is its place in the driver.Request.
	batch, records int
	answered       bool
}

type address struct {
	partition int64
	bucket    int32
}

func (e entry) compare(to address) int {
	return cmp.Or(cmp.Compare(e.partition, to.partition), cmp.Compare(e.bucket, to.bucket))
}

func (m *manifest) list(req *driver.Request, e *encoder) {
	_, api := targetOf(req)
	*m = manifest{id: req.ID, api: api, entries: m.entries[:0], unsent: e.checkHistorical(api, req)}
	for i, batch := range req.Batches {
		b := batch.Handle.(*bucket)
		listed, _ := batch.Notes.([][]string)
		m.entries = append(m.entries, entry{address{b.partition, b.number}, b.latest, listed, i, batch.Size.Records, false})
	}
	slices.SortFunc(m.entries, func(a, b entry) int { return a.compare(b.address) })
}

func (m *manifest) isRead() bool { return m.api == flusswire.Lookup || m.api == flusswire.PrefixLookup }

// targetOf returns a request's table and API. All its batches have one lane, and so one table.
func targetOf(req *driver.Request) (*table, flusswire.API) {
	t, _ := req.Probe.(*table)
	if len(req.Batches) > 0 {
		t = req.Batches[0].Table.(*table)
		switch {
		case t.isPrefixLane(req.Batches[0].Lane):
			return t, flusswire.PrefixLookup
		case req.Batches[0].Gets:
			return t, flusswire.Lookup
		}
	}
	return t, t.writeAPI()
}

// An encoder writes batches and requests. It never changes.
type encoder struct {
	versions      map[flusswire.API]int16
	timeoutMillis int64
}

func newEncoder(versions map[flusswire.API]int16, timeout time.Duration) encoder {
	return encoder{versions: versions, timeoutMillis: min(max(timeout.Milliseconds(), 1), math.MaxInt32)}
}

// checkHistorical says why the server cannot take one of the batches. The answer then fails all, so none may be sent.
func (e *encoder) checkHistorical(api flusswire.API, req *driver.Request) error {
	switch {
	case !slices.ContainsFunc(req.Batches, func(b *driver.Batch) bool { return b.Handle.(*bucket).historical }):
		return nil
	case api == flusswire.PrefixLookup:
		return errNoHistoricalPrefix
	case e.versions[api] < firstHistorical[api]:
		return errNoHistoricalWrites
	default:
		return nil
	}
}

// fill puts a request for the encoded batches into the frame.
func (e *encoder) fill(frame *gather.Frame, req *driver.Request) {
	t, api := targetOf(req)
	head := flusswire.BeginFrame(frame.Bytes, api, e.versions[api], req.ID)
	var buckets protowire.Number
	switch api {
	case flusswire.Lookup, flusswire.PrefixLookup:
		head, buckets = head.Int(1, t.info.ID), 2
	case flusswire.ProduceLog:
		head, buckets = head.Int(1, allReplicas).Int(2, t.info.ID).Int(3, e.timeoutMillis), 4
	default:
		head, buckets = head.Int(1, allReplicas).Int(2, t.info.ID).Int(3, e.timeoutMillis), 5
		if len(req.Batches) > 0 && len(req.Batches[0].Extra) > 0 {
			head = head.Bytes(4, req.Batches[0].Extra)
		}
	}
	frame.Bytes = head
	if e.checkHistorical(api, req) == nil {
		for _, batch := range req.Batches {
			addBucket(frame, api, buckets, batch)
		}
	}
}

// addBucket adds a bucket's message. Its keys or records go last, so that they need not be copied.
func addBucket(frame *gather.Frame, api flusswire.API, field protowire.Number, batch *driver.Batch) {
	b, head := batch.Handle.(*bucket), make(flusswire.Message, 0, 64)
	if b.partition != flusswire.None {
		head = head.Int(1, b.partition)
	}
	count := protowire.Number(5)
	if api == flusswire.PrefixLookup {
		count = 4
	}
	head = head.Int(2, int64(b.number)).Int(count, int64(b.count))
	if b.historical {
		head = head.Text(4, batch.Space)
	}
	if !batch.Gets {
		head = appendOpening(head, 3, len(batch.Data))
	}
	frame.Bytes = append(appendOpening(frame.Bytes, field, len(head)+len(batch.Data)), head...)
	frame.Add(batch.Data)
}

// appendOpening appends what comes before a field of so many bytes.
func appendOpening(buf []byte, field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(buf, field, protowire.BytesType), uint64(size))
}
