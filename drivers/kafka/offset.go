package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/messages"
)

var errOffsetWithoutID = errors.New("committing an offset needs Config.TransactionalID")

// A Member is a consumer in one generation of its group. Take ID and Generation from the consumer when it
// hands over the records, so that their offsets are refused if a rebalance gives the partitions to another.
// A consumer that assigns its own partitions sets only Group.
type Member struct {
	_     struct{}
	Group string
	// ID is the member id that the group's coordinator gave the consumer.
	ID string
	// Generation is the group's generation, or in the newer consumer protocol the member's epoch.
	Generation int32
	// InstanceID is the group.instance.id of a static member.
	InstanceID string
}

// Offset returns a record that commits the member's position in a partition: next is the offset after the
// last record that it has processed, and leaderEpoch is that record's, or -1. In an atomic call, the offset
// is committed if and only if the call's other records are. It needs Config.TransactionalID.
func Offset(member Member, topic string, partition int32, next int64, leaderEpoch int32) *messages.Record {
	return &messages.Record{Table: topic, Op: messages.CommitOffset, Fields: []messages.Field{
		messages.String("group", member.Group), messages.String("member", member.ID),
		messages.Int32("generation", member.Generation), messages.String("instance", member.InstanceID),
		messages.Int32("partition", partition), messages.Int64("offset", next), messages.Int32("leader epoch", leaderEpoch),
	}}
}

// offsetFields has the names and kinds of the fields of an offset's record.
var offsetFields = Offset(Member{}, "", 0, 0, 0).Fields

// An offset is the arguments of Offset.
type offset struct {
	member Member
	address
	next        int64
	leaderEpoch int32
	// index is its place among the offsets of its transaction.
	index int
}

// offsetOf reads a record that has the offsetFields.
func offsetOf(r *messages.Record) offset {
	f := r.Fields
	return offset{
		member:  Member{Group: f[0].Text(), ID: f[1].Text(), Generation: int32(f[2].Int()), InstanceID: f[3].Text()},
		address: address{r.Table, int32(f[4].Int())}, next: f[5].Int(), leaderEpoch: int32(f[6].Int()),
	}
}

func (*transactor) CheckOffset(r *messages.Record) error {
	if !slices.EqualFunc(r.Fields, offsetFields, func(a, b messages.Field) bool { return a.Name == b.Name && a.Kind() == b.Kind() }) {
		return errors.New("a record that commits an offset must be made by kafka.Offset")
	}
	o := offsetOf(r)
	unfit := func(s string) bool { return len(s) > math.MaxInt16 || !utf8.ValidString(s) }
	switch m := o.member; {
	case !topicName.MatchString(o.topic):
		return errTopicName
	case m.Group == "":
		return errors.New("Member.Group is empty")
	case unfit(m.Group), unfit(m.ID), unfit(m.InstanceID):
		return fmt.Errorf("a Member's Group, ID and InstanceID must each be up to %d bytes of UTF-8", math.MaxInt16)
	case m.ID == "" && m.Generation > 0, m.ID != "" && m.Generation < 0: // A broker would not check such a member.
		return fmt.Errorf("Member.ID is %.64q and Member.Generation is %d, but a member of a group has both", m.ID, m.Generation)
	case o.partition < 0, o.next < 0, o.leaderEpoch < -1:
		return fmt.Errorf("partition %d, offset %d or leader epoch %d is below its range", o.partition, o.next, o.leaderEpoch)
	}
	return nil
}

// A commit is the offsets of one request. They are one member's, so that a stale member fails no other.
type commit struct {
	member  Member
	offsets []offset
}

// commitsOf divides offsets into requests that, sent in order, leave each partition of each group with its last offset.
func commitsOf(records []*messages.Record) (commits []*commit) {
	type position struct {
		group string
		address
	}
	// These have the number, from 1, of the latest commit by each member and for each position.
	byMember, byPosition := map[Member]int{}, map[position]int{}
	for i, r := range records {
		o := offsetOf(r)
		o.index = i
		at := position{o.member.Group, o.address}
		if n := byMember[o.member]; n == 0 || n < byPosition[at] {
			commits = append(commits, &commit{member: o.member})
			byMember[o.member] = len(commits)
		}
		n := byMember[o.member]
		commits[n-1].offsets, byPosition[at] = append(commits[n-1].offsets, o), n
	}
	return commits
}

// request returns a request that has the last offset of each partition, and lacks the producer.
func (c *commit) request() *kmsg.TxnOffsetCommitRequest {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.Group = c.member.Group
	if c.member.ID != "" {
		req.MemberID, req.Generation = c.member.ID, c.member.Generation
	}
	if c.member.InstanceID != "" {
		req.InstanceID = &c.member.InstanceID
	}
	partitions, seen := map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}, map[address]bool{}
	for _, o := range slices.Backward(c.offsets) {
		if !seen[o.address] {
			p := kmsg.TxnOffsetCommitRequestTopicPartition{Partition: o.partition, Offset: o.next, LeaderEpoch: o.leaderEpoch}
			partitions[o.topic], seen[o.address] = append(partitions[o.topic], p), true
		}
	}
	for name, listed := range partitions {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: name, Partitions: listed})
	}
	return req
}
