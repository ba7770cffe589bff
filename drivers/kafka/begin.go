package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

// Begin goes on from where its last call for this transaction stopped.
func (t *transactor) Begin(ctx context.Context, id driver.Identity, buckets []driver.Handle, offsets []*messages.Record) (driver.Faults, error) {
	steps := []func() error{func() error { return t.checkCanEnd(ctx) }}
	if id.Protocol == explicitProtocol && len(buckets) > 0 {
		steps = append(steps, func() error { return t.addPartitions(ctx, id, buckets) })
	}
	for _, c := range commitsOf(offsets) {
		if id.Protocol == explicitProtocol {
			steps = append(steps, func() error { return t.addGroup(ctx, id, c) })
		}
		steps = append(steps, func() error { return t.commitOffsets(ctx, id, c) })
	}
	if t.begun == 0 {
		t.faults.Offsets = make([]error, len(offsets))
	}
	for ; t.begun < len(steps); t.begun++ {
		if err := steps[t.begun](); err != nil {
			return driver.Faults{}, fmt.Errorf("begin a transaction: %w", err)
		}
	}
	return t.faults, nil
}

// checkCanEnd keeps a transaction from being opened while its coordinator is unknown or must not be asked.
func (t *transactor) checkCanEnd(ctx context.Context) error {
	node, err := t.find(ctx, t.own)
	if err != nil {
		return err
	}
	if wait := t.control.settings.Mutes.Left(node.ID); wait > 0 {
		return &driver.MutedError{Wait: wait}
	}
	return nil
}

func (t *transactor) addPartitions(ctx context.Context, id driver.Identity, buckets []driver.Handle) error {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = t.own.key, id.ID, id.Epoch
	partitions, addresses := map[string][]int32{}, make([]address, len(buckets))
	for i, bucket := range buckets {
		p := bucket.(*partition)
		addresses[i], partitions[p.topic.name] = address{p.topic.name, p.number}, append(partitions[p.topic.name], p.number)
	}
	for name, numbers := range partitions {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: name, Partitions: numbers})
	}
	resp, err := askCoordinator[*kmsg.AddPartitionsToTxnResponse](ctx, &t.coordinators, t.own, req, anyVersion)
	if err != nil {
		return err
	}
	codes := map[address]int16{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			codes[address{topic.Topic, p.Partition}] = p.ErrorCode
		}
	}

	faults, skipped := make([]error, len(buckets)), false
	for i, to := range addresses {
		switch code, answered := codes[to]; {
		case !answered:
			return fmt.Errorf("AddPartitionsToTxn: %w: it leaves out %v", kafkawire.ErrMalformed, buckets[i])
		case code == kerr.OperationNotAttempted.Code:
			skipped = true
		case code == kerr.UnknownTopicOrPartition.Code, code == kerr.TopicAuthorizationFailed.Code:
			faults[i] = controlError(code, nil)
		case code != 0:
			return t.refusal(t.own, code)
		}
	}
	if slices.ContainsFunc(faults, func(err error) bool { return err != nil }) {
		t.faults.Buckets = faults
	} else if skipped {
		return fmt.Errorf("AddPartitionsToTxn: %w: it skips partitions and blames none", kafkawire.ErrMalformed)
	}
	return nil
}

func (t *transactor) addGroup(ctx context.Context, id driver.Identity, c *commit) error {
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = t.own.key, id.ID, id.Epoch, c.member.Group
	resp, err := askCoordinator[*kmsg.AddOffsetsToTxnResponse](ctx, &t.coordinators, t.own, req, anyVersion)
	if err != nil {
		return err
	}
	err = t.refusal(t.own, resp.ErrorCode)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return t.blameAll(c, err)
	}
	return err
}

func (t *transactor) commitOffsets(ctx context.Context, id driver.Identity, c *commit) error {
	if t.faults.Offsets[c.offsets[0].index] != nil { // The group could not be added.
		return nil
	}
	req, group := c.request(), role{groupCoordinator, c.member.Group}
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = t.own.key, id.ID, id.Epoch
	resp, err := askCoordinator[*kmsg.TxnOffsetCommitResponse](ctx, &t.coordinators, group, req, highestVersion(id))
	if err != nil {
		return t.blameAll(c, err)
	}
	refusals := map[address]error{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			refusals[address{topic.Topic, p.Partition}] = t.refusal(group, p.ErrorCode)
		}
	}
	faults := make([]error, len(c.offsets))
	for i, o := range c.offsets {
		err, answered := refusals[o.address]
		if !answered {
			err = fmt.Errorf("TxnOffsetCommit: %w: it leaves the partition out", kafkawire.ErrMalformed)
		}
		if faults[i] = err; concernsAll(err) {
			return err
		}
	}
	for i, o := range c.offsets {
		t.blame(o, faults[i])
	}
	return nil
}

// blameAll makes err the fault of each offset of a commit, or returns it if it concerns the whole transaction.
func (t *transactor) blameAll(c *commit, err error) error {
	if concernsAll(err) {
		return err
	}
	for _, o := range c.offsets {
		t.blame(o, err)
	}
	return nil
}

func (t *transactor) blame(o offset, err error) {
	if err != nil {
		t.faults.Offsets[o.index] = fmt.Errorf("commit an offset of partition %d for group %.64q: %w", o.partition, o.member.Group, err)
	}
}

// concernsAll reports whether an error from a group's coordinator is one for the whole transaction.
// A quota is waited out, because an abort and another attempt would only earn more of it.
func concernsAll(err error) bool {
	return errors.Is(err, driver.ErrMustAbort) || errors.Is(err, driver.ErrStillEnding) || isMuted(err)
}
