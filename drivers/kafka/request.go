package kafka

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// A produceVersion is a version of the Produce request and its response.
type produceVersion int16

const lastVersionWithNames produceVersion = 12

func (v produceVersion) listsCulprits() bool { return v >= 8 }
func (v produceVersion) flexible() bool      { return v >= 9 }
func (v produceVersion) usesTopicIDs() bool  { return v > lastVersionWithNames }

// A manifest is what must be remembered of a request to understand its response.
type manifest struct {
	id      int32
	version produceVersion
	entries []entry // sorted, which groups them by topic
	// continued says that the next request on the wire has more batches of the same driver.Request.
	continued bool
}

// An entry is one batch of a request.
type entry struct {
	address
	batch    int32 // its place in the driver.Request
	records  int32
	answered bool
}

// An address is a partition as the wire names it: by the topic's name or by its id.
type address struct {
	topic     string
	partition int32
}

func (a address) compare(b address) int {
	if a.topic != b.topic {
		return strings.Compare(a.topic, b.topic)
	}
	return cmp.Compare(a.partition, b.partition)
}

// list fills m in for req, at the highest version that all of its topics allow.
func (m *manifest) list(req *driver.Request, highest produceVersion) {
	m.id, m.version, m.entries = req.ID, highest, m.entries[:0]
	for i := range req.Batches {
		if req.Batches[i].Handle.(*partition).topic.id == "" {
			m.version = min(highest, lastVersionWithNames)
		}
	}
	for i := range req.Batches {
		batch := &req.Batches[i]
		p := batch.Handle.(*partition)
		to := address{p.topic.name, p.number}
		if m.version.usesTopicIDs() {
			to.topic = p.topic.id
		}
		m.entries = append(m.entries, entry{address: to, batch: int32(i), records: int32(len(batch.Records))})
	}
	slices.SortFunc(m.entries, func(a, b entry) int { return a.compare(b.address) })
}

// topics yields the entries of one topic after another.
func (m *manifest) topics(yield func([]entry) bool) {
	first := 0
	for i := range m.entries {
		if next := i + 1; next == len(m.entries) || m.entries[next].topic != m.entries[i].topic {
			if !yield(m.entries[first:next]) {
				return
			}
			first = next
		}
	}
}

// An encoder writes Produce requests, one over the other, into the same buffer.
type encoder struct {
	highest       produceVersion
	clientID      string
	acks          int16
	timeoutMillis int32
	compression   Compression
	maxBytes      int
	frame         []byte
}

func newEncoder(config *Config, highest int16, timeout time.Duration) encoder {
	return encoder{
		highest: produceVersion(highest), clientID: config.dialer().ClientID, acks: config.Acks.wire(),
		timeoutMillis: millis(timeout), compression: config.Compression, maxBytes: config.maxRequestBytes(),
	}
}

func millis(timeout time.Duration) int32 {
	return int32(min(max(timeout.Milliseconds(), 1), math.MaxInt32))
}

// encode leaves req in e.frame, and describes it in m.
func (e *encoder) encode(req *driver.Request, m *manifest) (err error) {
	z := borrowCompressor(e.compression)
	defer z.giveBack()

	m.list(req, e.highest)
	v := m.version
	buf := kafkawire.Header{Key: kmsg.Produce, Version: int16(v), Flexible: v.flexible(), ID: req.ID, ClientID: e.clientID}.Begin(e.frame)
	buf = v.appendNullString(buf) // no transaction
	buf = kbin.AppendInt16(buf, e.acks)
	buf = kbin.AppendInt32(buf, e.timeoutMillis)

	topics := 0
	for range m.topics {
		topics++
	}
	buf = v.appendCount(buf, topics)
	for entries := range m.topics {
		buf = v.appendTopic(buf, entries[0].topic)
		buf = v.appendCount(buf, len(entries))
		for i := range entries {
			buf = kbin.AppendInt32(buf, entries[i].partition)
			if buf, err = v.appendSizedBatch(buf, &req.Batches[entries[i].batch], z); err != nil {
				return err
			}
			buf = v.appendNoTags(buf)
		}
		buf = v.appendNoTags(buf)
	}
	e.frame = v.appendNoTags(buf)
	return nil
}

// appendSizedBatch appends a batch after its size, which is known only afterwards.
func (v produceVersion) appendSizedBatch(buf []byte, b *driver.Batch, z *compressor) ([]byte, error) {
	// Three bytes of varint fit 16 KiB to 2 MiB, so only a batch that is cheap to move, or rare, is moved.
	room := 4
	if v.flexible() {
		room = 3
	}
	start := len(buf)
	var scratch [binary.MaxVarintLen32]byte
	buf, err := appendBatch(append(buf, scratch[:room]...), b, z)
	if err != nil {
		return nil, err
	}
	size := v.appendCount(scratch[:0], len(buf)-start-room)
	if len(size) != room {
		return slices.Replace(buf, start, start+room, size...), nil
	}
	copy(buf[start:], size)
	return buf, nil
}

func (v produceVersion) appendCount(buf []byte, n int) []byte {
	if v.flexible() {
		return kbin.AppendCompactArrayLen(buf, n)
	}
	return kbin.AppendArrayLen(buf, n)
}

func (v produceVersion) appendTopic(buf []byte, nameOrID string) []byte {
	switch {
	case v.usesTopicIDs():
		return append(buf, nameOrID...)
	case v.flexible():
		return kbin.AppendCompactString(buf, nameOrID)
	default:
		return kbin.AppendString(buf, nameOrID)
	}
}

func (v produceVersion) appendNullString(buf []byte) []byte {
	if v.flexible() {
		return kbin.AppendCompactNullableString(buf, nil)
	}
	return kbin.AppendNullableString(buf, nil)
}

func (v produceVersion) appendNoTags(buf []byte) []byte {
	if v.flexible() {
		return append(buf, 0)
	}
	return buf
}
