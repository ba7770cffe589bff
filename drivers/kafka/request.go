package kafka

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/gather"
)

// A produceVersion is a version of the Produce request and its response.
type produceVersion int16

const (
	// lastExplicitVersion is the last at which a write does not add its partition to the transaction.
	lastExplicitVersion  produceVersion = 11
	lastVersionWithNames produceVersion = 12
)

func (v produceVersion) listsCulprits() bool { return v >= 8 }
func (v produceVersion) flexible() bool      { return v >= 9 }
func (v produceVersion) usesTopicIDs() bool  { return v > lastVersionWithNames }

// A manifest lists the batches of a Produce request as the wire names them.
type manifest struct {
	id      int32
	version produceVersion
	entries []entry // sorted, which groups them by topic
}

// An entry is one batch of a request.
type entry struct {
	address
	batch    int32 // its place among the batches that were listed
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

// list fills m in, at the highest version that all of the topics and the transaction allow.
func (m *manifest) list(id int32, batches []*driver.Batch, highest produceVersion) {
	m.id, m.version, m.entries = id, highest, m.entries[:0]
	for _, batch := range batches {
		if batch.Handle.(*partition).topic.id == "" {
			m.version = min(m.version, lastVersionWithNames)
		}
		if batch.Identity.Protocol == explicitProtocol {
			m.version = min(m.version, lastExplicitVersion)
		}
	}
	for i, batch := range batches {
		p := batch.Handle.(*partition)
		to := address{p.topic.name, p.number}
		if m.version.usesTopicIDs() {
			to.topic = p.topic.id
		}
		m.entries = append(m.entries, entry{address: to, batch: int32(i), records: int32(batch.Size.Records)})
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

// An encoder writes record batches and Produce requests. It never changes.
type encoder struct {
	highest       produceVersion
	clientID      string
	acks          int16
	timeoutMillis int32
	compression   Compression
	maxBytes      int
	// transactionalID is nil without transactions.
	transactionalID *string
}

func newEncoder(config *Config, highest int16, timeout time.Duration) encoder {
	e := encoder{
		highest: produceVersion(highest), clientID: config.dialer().ClientID, acks: config.Acks.wire(),
		timeoutMillis: millis(timeout), compression: config.Compression, maxBytes: config.maxRequestBytes(),
	}
	if config.transactional() {
		e.transactionalID = &config.TransactionalID
	}
	return e
}

func millis(timeout time.Duration) int32 {
	return int32(min(max(timeout.Milliseconds(), 1), math.MaxInt32))
}

// firstPart returns as many batches as certainly fit in Config.MaxRequestBytes. The headers of many small
// batches can make a request exceed that, and it then goes in parts. Traits and Route see to it that one batch fits.
// A part also ends with its transaction, because a broker refuses a request that has batches of two.
func (e *encoder) firstPart(batches []*driver.Batch) []*driver.Batch {
	const partitionOverhead = 10 + batchHeaderBytes
	size := len(e.clientID)
	if e.transactionalID != nil {
		size += len(*e.transactionalID)
	}
	var last *topic
	for i, b := range batches {
		overhead := partitionOverhead
		if t := b.Handle.(*partition).topic; t != last {
			overhead, last = requestOverhead+len(t.name), t
		}
		size += overhead + b.Size.Bytes
		if i > 0 && (size > e.maxBytes || e.transactionalID != nil && b.Identity != batches[0].Identity) {
			return batches[:i]
		}
	}
	return batches
}

// fill puts into the frame a request for the encoded batches, which m lists.
func (e *encoder) fill(frame *gather.Frame, m *manifest, batches []*driver.Batch) {
	v := m.version
	buf := kafkawire.Header{Key: kmsg.Produce, Version: int16(v), Flexible: v.flexible(), ID: m.id, ClientID: e.clientID}.Begin(frame.Bytes)
	buf = v.appendNullableString(buf, e.transactionalID)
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
			data := batches[entries[i].batch].Data
			frame.Bytes = v.appendCount(kbin.AppendInt32(buf, entries[i].partition), len(data))
			frame.Add(data)
			buf = v.appendNoTags(frame.Bytes)
		}
		buf = v.appendNoTags(buf)
	}
	frame.Bytes = v.appendNoTags(buf)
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

func (v produceVersion) appendNullableString(buf []byte, s *string) []byte {
	if v.flexible() {
		return kbin.AppendCompactNullableString(buf, s)
	}
	return kbin.AppendNullableString(buf, s)
}

func (v produceVersion) appendNoTags(buf []byte) []byte {
	if v.flexible() {
		return append(buf, 0)
	}
	return buf
}
