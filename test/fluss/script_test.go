package fluss

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/test/cluster"
)

type message = flusswire.Message

// A script is one server with one table, partitioned by its column day. It is there for what
// no server that can be installed does: historical partitions, and bucket counts that change.
type script struct {
	addr string

	mu         sync.Mutex
	primaryKey bool
	// longKey adds the column n to the primary key, so that the bucket key is a prefix of it.
	longKey    bool
	role       flusswire.Role
	versions   map[flusswire.API]int64
	partitions map[string]partition
	// coordinator is the address of another script, if any, and properties go before the table's usual ones.
	coordinator, properties string
	// tablet is the address of the script that serves the buckets, and created is when the table was.
	tablet  string
	created int64
	// schema is the table's latest, and delays says how long the answers to an API take.
	schema int64
	delays map[flusswire.API]time.Duration
	// judge may refuse a batch.
	judge func(batch) flusswire.Code
	// mangle may change the frame that answers a write or a lookup.
	mangle   func(frame []byte) []byte
	batches  []batch
	requests int
	writers  int64
	conns    []net.Conn
}

type partition struct{ id, buckets int64 }

// A batch is one bucket's part of a write or a lookup.
type batch struct {
	request                  int
	at                       time.Time
	partition, bucket, count int64
	original                 string
	writer                   int64
	sequence, records        int
	code                     flusswire.Code
}

const historicalID = 99

func startScript(t *testing.T, primaryKey bool) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &script{
		addr: listener.Addr().String(), tablet: listener.Addr().String(), primaryKey: primaryKey, role: flusswire.TabletServer, schema: 1,
		versions:   map[flusswire.API]int64{flusswire.ProduceLog: 1, flusswire.PutKV: 3, flusswire.Lookup: 1, flusswire.PrefixLookup: 1},
		partitions: map[string]partition{"__historical__": {historicalID, 1}},
		judge:      func(batch) flusswire.Code { return 0 },
		mangle:     func(frame []byte) []byte { return frame },
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { s.serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return s
}

func (s *script) config() fluss.Config { return fluss.Config{Seeds: []string{s.addr}} }

// change runs edit while no request is being served.
func (s *script) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *script) takeBatches() (batches []batch) {
	s.change(func() { batches, s.batches = s.batches, nil })
	return batches
}

func (s *script) serve(conn net.Conn) {
	defer conn.Close()
	s.change(func() { s.conns = append(s.conns, conn) })
	for {
		var head struct {
			Size         uint32
			API, Version flusswire.API
			ID           uint32
		}
		if binary.Read(conn, binary.BigEndian, &head) != nil {
			return
		}
		request := make([]byte, head.Size-8)
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		var frame []byte
		var delay time.Duration
		s.change(func() {
			delay = s.delays[head.API]
			answer, code := s.answer(head.API, request)
			frame = cluster.FlussAnswer(head.ID, code, answer)
			if head.API == flusswire.ProduceLog || head.API == flusswire.PutKV || isRead(head.API) {
				frame = s.mangle(frame)
			}
		})
		time.Sleep(delay)
		_, _ = conn.Write(frame) // the next read notices a failure
	}
}

// fieldsOf returns the fields with one number.
func fieldsOf(m []byte, number int) (found []flusswire.Field) {
	for f := range new(flusswire.Decoder).Fields(m) {
		if int(f.Number) == number {
			found = append(found, f)
		}
	}
	return found
}

func (s *script) answer(api flusswire.API, request []byte) (answer message, code flusswire.Code) {
	switch api {
	case flusswire.APIVersions:
		for api := flusswire.APIVersions; api <= flusswire.CreatePartition; api++ {
			answer = answer.Bytes(1, message{}.Int(1, int64(api)).Int(2, 0).Int(3, s.versions[api]))
		}
		return answer.Bytes(1, message{}.Int(1, int64(flusswire.Authenticate)).Int(2, 0).Int(3, 0)).Int(2, int64(s.role)), 0
	case flusswire.Authenticate:
		return answer, 0
	case flusswire.GetTableInfo:
		primaryKey := map[bool]string{true: `"primary_key": ["day", "key"],`}[s.primaryKey]
		more := ""
		if s.longKey {
			primaryKey, more = `"primary_key": ["day", "key", "n"],`, `, {"name": "n", "data_type": {"type": "INTEGER"}}`
		}
		return answer.Int(1, 7).Int(2, s.schema).Int(4, s.created).Bytes(3, fmt.Appendf(nil, `{"schema": {%s "columns": [
			{"name": "day", "data_type": {"type": "STRING"}}, {"name": "key", "data_type": {"type": "BYTES"}}%s]},
			"partition_key": ["day"], "bucket_key": ["key"], "bucket_count": 1, "properties": {%s "table.auto-partition.enabled": "true",
			"table.datalake.format": "paimon", "table.datalake.historical-partition.enabled": "true"}}`, primaryKey, more, s.properties)), 0
	case flusswire.GetTableSchema:
		return answer.Text(2, `{"columns": [{"name": "day", "data_type": {"type": "STRING"}}]}`), 0
	case flusswire.GetMetadata:
		return s.metadata(request)
	case flusswire.CreatePartition: // as if the partition had expired by the server's clock
		return nil, flusswire.PartitionSpecInvalid
	case flusswire.InitWriter:
		s.writers++
		return answer.Int(1, s.writers), 0
	case flusswire.ProduceLog:
		return s.buckets(api, fieldsOf(request, 4)), 0
	case flusswire.PutKV:
		return s.buckets(api, fieldsOf(request, 5)), 0
	default:
		return s.buckets(api, fieldsOf(request, 2)), 0
	}
}

func isRead(api flusswire.API) bool { return api == flusswire.Lookup || api == flusswire.PrefixLookup }

func nodeAt(addr string) message {
	address, _ := net.ResolveTCPAddr("tcp", addr)
	return message{}.Int(1, 0).Text(2, address.IP.String()).Int(3, int64(address.Port))
}

func (s *script) metadata(request []byte) (answer message, _ flusswire.Code) {
	if answer = answer.Bytes(2, nodeAt(s.tablet)); s.coordinator != "" {
		answer = answer.Bytes(1, nodeAt(s.coordinator))
	}
	for _, path := range fieldsOf(request, 2) {
		name := fieldsOf(path.Bytes(), 3)[0].Text()
		p, exists := s.partitions[name]
		if !exists {
			return nil, flusswire.PartitionNotExists
		}
		described := message{}.Int(1, 7).Text(2, name).Int(3, p.id).Int(5, p.buckets)
		for bucket := range p.buckets {
			described = described.Bytes(4, message{}.Int(1, bucket).Int(2, 0))
		}
		answer = answer.Bytes(4, described)
	}
	return answer, 0
}

// buckets answers in reverse order, which a server may.
func (s *script) buckets(api flusswire.API, entries []flusswire.Field) (answer message) {
	s.requests++
	for _, entry := range entries {
		b := parseBatch(api, entry)
		b.request, b.code = s.requests, flusswire.UnknownTableOrBucket
		for _, p := range s.partitions {
			if p.id == b.partition && p.buckets != b.count {
				b.code = flusswire.InvalidBucketRouting
			} else if p.id == b.partition {
				b.code = s.judge(b)
			}
		}
		s.batches = append(s.batches, b)
		result := message{}.Int(1, b.partition).Int(2, b.bucket).Int(3, int64(b.code))
		for i := 0; isRead(api) && i < b.records; i++ {
			result = result.Bytes(5, nil)
		}
		answer = append(message{}.Bytes(1, result), answer...)
	}
	return answer
}

func parseBatch(api flusswire.API, entry flusswire.Field) batch {
	b := batch{at: time.Now()}
	for f := range entry.Fields() {
		switch f.Number {
		case 1:
			b.partition = f.Int()
		case 2:
			b.bucket = f.Int()
		case 3:
			if b.records++; !isRead(api) {
				le, numbers := binary.LittleEndian, f.Bytes()[map[flusswire.API]int{flusswire.ProduceLog: 32, flusswire.PutKV: 12}[api]:]
				b.writer, b.sequence, b.records = int64(le.Uint64(numbers)), int(le.Uint32(numbers[8:])), int(le.Uint32(numbers[12:]))
			}
		case 4:
			if api == flusswire.PrefixLookup {
				b.count = f.Int()
			} else {
				b.original = f.Text()
			}
		case 5:
			b.count = f.Int()
		}
	}
	return b
}
