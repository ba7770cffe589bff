package kafka

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

const (
	// batchBytes keeps a batch within the default max.message.bytes of every supported release.
	batchBytes   = 1_000_000 - batchHeaderBytes
	batchRecords = 1 << 15

	noLeader    = -1
	topicIDSize = 16
)

// A topic is the driver's Table.
type topic struct {
	config     *Config
	name       string
	partitions int
	// id is the bytes of the topic id, or empty if the brokers give none.
	id string
	// incarnation differs from that of an earlier topic of the same name, if the brokers give ids.
	incarnation string
	// room is how many bytes of records fit in a request that has only one batch.
	room int
}

func newTopic(config *Config, name string, id [topicIDSize]byte, partitions int) *topic {
	t := &topic{config: config, name: name, partitions: partitions}
	t.room = config.maxRequestBytes() - requestOverhead - len(config.dialer().ClientID) - len(config.TransactionalID) - len(name)
	if id != [topicIDSize]byte{} {
		t.id, t.incarnation = string(id[:]), base64.RawURLEncoding.EncodeToString(id[:])
	}
	return t
}

// following returns the snapshot to use, given the one that was known before, or nil.
func (t *topic) following(known *topic) *topic {
	if known == nil {
		return t
	}
	// While a cluster is being upgraded, some brokers give ids and some do not. That is no new topic.
	if t.id == "" || known.id == "" || t.id == known.id {
		t.id, t.incarnation = cmp.Or(t.id, known.id), known.incarnation
	}
	if *t == *known {
		return known
	}
	return t
}

func (t *topic) Traits() driver.Traits {
	traits := driver.Traits{BatchBytes: min(batchBytes, t.room), BatchRecords: batchRecords, Dated: true, Transactional: t.config.transactional()}
	if t.config.idempotent() {
		traits.Sequence, traits.Window = driver.PerRecord, rememberedBatches
	}
	return traits
}

func (t *topic) Route(r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if r.Op == messages.CommitOffset {
		return route, path, errOffsetWithoutID
	}
	if r.Op != messages.Put && r.Op != messages.Delete {
		return route, path, fmt.Errorf("Kafka has no %s, only put and delete", r.Op)
	}
	if !r.Timestamp.IsZero() {
		if seconds := r.Timestamp.Unix(); seconds < 0 || seconds >= math.MaxInt64/1000 {
			return route, path, fmt.Errorf("timestamp %v is outside Kafka's range, which starts in 1970", r.Timestamp)
		}
	}
	size := recordOverhead + len(r.Key) + len(valueOf(r))
	for i := range r.Fields {
		header := &r.Fields[i]
		if kind := header.Kind(); kind != messages.KindString && kind != messages.KindBytes && kind != messages.KindNull {
			return route, path, fmt.Errorf("header %q is of kind %s; Kafka takes string, bytes or null", header.Name, kind)
		}
		// The Java consumer, and a broker that recompresses a batch, would replace the invalid bytes.
		if !utf8.ValidString(header.Name) {
			return route, path, fmt.Errorf("header name %.64q is not valid UTF-8", header.Name)
		}
		size += headerSize(header)
	}
	if size > t.room {
		return route, path, fmt.Errorf("%w: %d bytes, where Config.MaxRequestBytes leaves room for %d", messages.ErrTooLarge, size, t.room)
	}
	if choose := t.config.Partitioner; choose != nil && r.Bucket == (messages.Bucket{}) {
		if n, chosen := choose(r, t.partitions); chosen {
			if n < 0 || n >= t.partitions {
				return route, path, fmt.Errorf("Config.Partitioner chose partition %d, outside 0 to %d", n, t.partitions-1)
			}
			return driver.Route{Size: size, Hash: uint32(n)}, path, nil
		}
	}
	if r.Key == nil {
		return driver.Route{Size: size, Keyless: true}, path, nil
	}
	return driver.Route{Size: size, Hash: murmur2(r.Key) & math.MaxInt32}, path, nil
}

// A partition is the driver's Handle.
type partition struct {
	topic  *topic
	number int32
}

func (p *partition) String() string { return p.topic.name + "-" + strconv.Itoa(int(p.number)) }
