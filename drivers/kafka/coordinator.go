package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

// The kinds of coordinator, as FindCoordinator numbers them.
const (
	groupCoordinator int8 = iota
	transactionCoordinator
)

const (
	anyVersion = math.MaxInt16
	// maxCoordinators bounds how many are remembered, since a client may commit for any number of groups.
	maxCoordinators = 1024
)

// A role is the coordination of one consumer group or transactional id.
type role struct {
	kind int8
	key  string
}

func (r role) String() string {
	if r.kind == groupCoordinator {
		return fmt.Sprintf("the coordinator of group %.64q", r.key)
	}
	return "the transaction coordinator"
}

// coordinators finds the brokers that have roles, and puts requests to them. It is not safe for concurrent use.
type coordinators struct {
	// control is not the cluster's, so that a slow lookup or topic creation never holds up the end of a transaction.
	control *control
	known   map[role]driver.Node
}

// find returns the broker that has the role.
func (c *coordinators) find(ctx context.Context, r role) (driver.Node, error) {
	node, known := c.known[r]
	if known {
		return node, nil
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorType, req.CoordinatorKey = r.kind, r.key
	var refusal error
	err := c.control.ask(ctx, func(ctx context.Context, p *peer) error {
		if refusal = checkVerifies(p.Conn); refusal != nil {
			refusal = driver.Permanent(refusal)
			return nil
		}
		resp, err := kafkawire.Call[*kmsg.FindCoordinatorResponse](ctx, p.Conn, req)
		if err != nil {
			return err
		}
		node, refusal = brokerNode(resp.NodeID, resp.Host, resp.Port), controlError(resp.ErrorCode, resp.ErrorMessage)
		node.Cluster = p.clusterID
		return nil
	}, r.key)
	if err = cmp.Or(err, refusal); err != nil {
		return node, fmt.Errorf("find %v: %w", r, err)
	}
	if len(c.known) >= maxCoordinators {
		clear(c.known)
	}
	c.known[r] = node
	return node, nil
}

// askCoordinator sends req at most once, at no version after highest. After a MutedError it has not been sent.
func askCoordinator[Response kmsg.Response](ctx context.Context, c *coordinators, r role, req kmsg.Request, highest int16) (resp Response, _ error) {
	node, err := c.find(ctx, r)
	if err != nil {
		return resp, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var unanswered error
	err = c.control.brokers.AskNode(ctx, node, func(ctx context.Context, p *peer) error {
		if p.clusterID != node.Cluster {
			return &otherClusterError{p.clusterID, node.Cluster}
		}
		if resp, unanswered = kafkawire.CallUpTo[Response](ctx, p.Conn, req, highest); unanswered != nil {
			stop() // The pool would ask again on a new connection, and hide that this request may have taken effect.
		}
		return unanswered
	})
	if err = cmp.Or(unanswered, err); err == nil {
		return resp, nil
	}
	if !isMuted(err) {
		delete(c.known, r)
	}
	return resp, fmt.Errorf("ask %v: %w", r, err)
}

// refusal is the error table of coordinators. It also forgets one that has lost its role.
func (c *coordinators) refusal(r role, code int16) error {
	err := kafkawire.Refusal(code, nil)
	switch kerr.TypedErrorForCode(code) {
	case kerr.NotCoordinator, kerr.CoordinatorNotAvailable:
		delete(c.known, r)
		return err
	case kerr.ConcurrentTransactions:
		return fmt.Errorf("%w: %w", driver.ErrStillEnding, err)
	case kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID:
		return fmt.Errorf("%w: %w", driver.ErrMustAbort, err)
	case kerr.ProducerFenced, kerr.InvalidProducerEpoch:
		if r.kind == groupCoordinator { // It says the same of an expired transaction, which an abort may cure.
			return fmt.Errorf("%w: %w", driver.ErrMustAbort, err)
		}
		return fmt.Errorf("%w: %w", messages.ErrFenced, err)
	case kerr.RebalanceInProgress:
		return err
	}
	return controlError(code, nil)
}

func isMuted(err error) bool {
	_, muted := errors.AsType[*driver.MutedError](err)
	return muted
}

// checkVerifies fails for a broker that does not ask the coordinator about writes, which it does with version 4 of AddPartitionsToTxn.
func checkVerifies(conn *kafkawire.Conn) error {
	if conn.Offers(kmsg.AddPartitionsToTxn, 4) {
		return nil
	}
	return fmt.Errorf("%w: Config.TransactionalID takes Kafka 3.6 or later, because an earlier broker "+
		"stores a write that arrives after its transaction was aborted", kafkawire.ErrUnsupported)
}
