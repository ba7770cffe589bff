package embedded

import (
	"errors"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/messages"
)

// This file has the offsets of consumer groups, which transactions commit. The cluster has no consumers.

// SetGeneration plays a rebalance of a consumer group. From now on, a member's offsets
// are refused unless it has this generation. Until it is called, any generation is taken.
func (c *Cluster) SetGeneration(group string, generation int32) {
	c.locked(func() { c.generations[group] = int64(generation) })
}

// CommittedOffset returns the last offset that a transaction has committed for the group, and whether there is one.
func (c *Cluster) CommittedOffset(group, topic string, partition int32) (next int64, found bool) {
	c.locked(func() {
		next, found = c.offsets[wire.Position{Group: group, Topic: topic, Partition: int64(partition)}]
	})
	return next, found
}

// isStale reports whether an offset is from a member of another generation than its group's.
func (c *Cluster) isStale(o wire.Offset) bool {
	generation, known := c.generations[o.Group]
	return known && o.Member != "" && o.Generation != generation
}

var errNotAnOffset = errors.New("a record that commits an offset must be made by kafka.Offset, with a group")

// offsetOf reads a record of kafka.Offset.
func offsetOf(r *messages.Record) (o wire.Offset, err error) {
	field := func(name string, kind messages.Kind) messages.Field {
		if i := indexOfField(r.Fields, name); i >= 0 && r.Fields[i].Kind() == kind {
			return r.Fields[i]
		}
		err = errNotAnOffset
		return messages.Field{}
	}
	o.Topic, o.Partition = r.Table, field("partition", messages.KindInt32).Int()
	o.Group, o.Member = field("group", messages.KindString).Text(), field("member", messages.KindString).Text()
	o.Generation, o.Next = field("generation", messages.KindInt32).Int(), field("offset", messages.KindInt64).Int()
	if o.Group == "" {
		err = errNotAnOffset
	}
	return o, err
}
