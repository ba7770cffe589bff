package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

// The values of Identity.Protocol. A broker tells them apart by the versions of the requests.
const (
	// In explicitProtocol the client adds partitions and groups to a transaction before it writes to them.
	explicitProtocol uint8 = 1 + iota
	// In implicitProtocol, of Kafka 4.0, a write adds its own partition, and each transaction has a new epoch.
	implicitProtocol
)

// highestVersion returns the last version of EndTxn and of TxnOffsetCommit that belongs to the identity's protocol.
func highestVersion(id driver.Identity) int16 {
	if id.Protocol == explicitProtocol {
		return 4
	}
	return anyVersion
}

// A transactor is the driver's Transactor. A quota can stop Init or Begin between two
// requests, so it remembers how far they got. Otherwise the last request might never be sent.
type transactor struct {
	coordinators
	// own is the role of this client's transaction coordinator. Its key is the transactional id.
	own     role
	timeout time.Duration

	// protocol is 0 until the first Init has chosen one.
	protocol uint8
	// mayRenew says that checkNewest has passed, and that nothing but a quota has come in between.
	mayRenew bool
	// renewed is the last identity for which a successor may have been issued.
	renewed driver.Identity
	// begun counts the steps of Begin that the open transaction has behind it, and faults is what they found.
	begun  int
	faults driver.Faults
}

func newTransactor(config *Config, settings driver.Settings) *transactor {
	return &transactor{
		coordinators: coordinators{control: newControl(config, settings), known: map[role]driver.Node{}},
		own:          role{transactionCoordinator, config.TransactionalID},
		timeout:      config.transactionTimeout(settings.DeliveryTimeout),
	}
}

func (t *transactor) Timeout() time.Duration { return t.timeout }

func (t *transactor) Init(ctx context.Context, current driver.Identity) (driver.Identity, error) {
	id, err := t.init(ctx, current)
	if errors.Is(err, kerr.InvalidTransactionTimeout) {
		err = fmt.Errorf("Config.TransactionTimeout is %v: %w", t.timeout, err)
	}
	if err != nil {
		return id, fmt.Errorf("get a producer id for transactional id %q: %w", t.own.key, err)
	}
	return id, nil
}

func (t *transactor) init(ctx context.Context, current driver.Identity) (none driver.Identity, err error) {
	if t.protocol == 0 {
		if t.protocol, err = t.chooseProtocol(ctx); err != nil {
			return none, err
		}
	}
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &t.own.key, millis(t.timeout)
	if current.Valid {
		req.ProducerID, req.ProducerEpoch = current.ID, current.Epoch
	}
	if current.Valid && !t.mayRenew {
		if err := t.checkNewest(ctx, current); err != nil {
			return none, err
		}
	}
	resp, err := askCoordinator[*kmsg.InitProducerIDResponse](ctx, &t.coordinators, t.own, req, anyVersion)
	if t.mayRenew = current.Valid && isMuted(err); !t.mayRenew {
		t.renewed = current
	}
	if err != nil {
		return none, err
	}
	if err := t.refusal(t.own, resp.ErrorCode); err != nil {
		return none, err
	}
	return t.identity(resp.ProducerID, resp.ProducerEpoch)
}

func (t *transactor) chooseProtocol(ctx context.Context) (uint8, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = kafkawire.DefaultClientID, "unknown"
	resp, err := askCoordinator[*kmsg.ApiVersionsResponse](ctx, &t.coordinators, t.own, req, anyVersion)
	if err != nil {
		return 0, err
	}
	if err := controlError(resp.ErrorCode, nil); err != nil {
		return 0, err
	}
	if slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}) {
		return implicitProtocol, nil
	}
	return explicitProtocol, nil
}

// checkNewest fails if a newer client has the transactional id. InitProducerId would
// fail too, but the coordinator aborts that client's open transaction before it compares epochs.
func (t *transactor) checkNewest(ctx context.Context, id driver.Identity) error {
	req := kmsg.NewPtrDescribeTransactionsRequest()
	req.TransactionalIDs = []string{t.own.key}
	resp, err := askCoordinator[*kmsg.DescribeTransactionsResponse](ctx, &t.coordinators, t.own, req, anyVersion)
	if err != nil {
		return err
	}
	if len(resp.TransactionStates) != 1 {
		return fmt.Errorf("DescribeTransactions: %w: it is not about one transactional id", kafkawire.ErrMalformed)
	}
	now := resp.TransactionStates[0]
	next := now.ProducerEpoch == id.Epoch+1
	switch expired := next && id.Protocol == implicitProtocol; {
	case now.ErrorCode == kerr.TransactionalIDNotFound.Code: // The id has expired, so nobody has it.
	case now.ErrorCode != 0:
		return t.refusal(t.own, now.ErrorCode)
	case now.ProducerID != id.ID, now.ProducerEpoch == id.Epoch: // The coordinator does compare producer ids first.
	case next && now.State == "Empty" && t.renewed == id: // The answer to the last Init was lost.
	case expired && now.State == "CompleteAbort":
	case expired && now.State == "PrepareAbort":
		return driver.ErrStillEnding
	default:
		return fmt.Errorf("%w: the producer's epoch is now %d, not %d", messages.ErrFenced, now.ProducerEpoch, id.Epoch)
	}
	return nil
}

func (t *transactor) End(ctx context.Context, id driver.Identity, commit bool) (none driver.Identity, _ error) {
	t.begun, t.faults = 0, driver.Faults{}
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = t.own.key, id.ID, id.Epoch, commit
	resp, err := askCoordinator[*kmsg.EndTxnResponse](ctx, &t.coordinators, t.own, req, highestVersion(id))
	if err == nil {
		err = t.refusal(t.own, resp.ErrorCode)
	}
	// In this protocol a coordinator also says "fenced" to the commit of an expired transaction, and to an
	// abort while it reloads the last one. The Init that follows a refused abort finds out whether it is so.
	if id.Protocol == implicitProtocol && errors.Is(err, messages.ErrFenced) {
		err = fmt.Errorf("%w: %w", driver.ErrMustAbort, kerr.ErrorForCode(resp.ErrorCode))
	}
	switch {
	case err != nil:
		return none, fmt.Errorf("end the transaction: %w", err)
	case id.Protocol == explicitProtocol:
		return id, nil
	}
	return t.identity(resp.ProducerID, resp.ProducerEpoch)
}

func (t *transactor) identity(id int64, epoch int16) (driver.Identity, error) {
	if id < 0 || epoch < 0 {
		return driver.Identity{}, fmt.Errorf("%w: producer id %d, epoch %d", kafkawire.ErrMalformed, id, epoch)
	}
	return driver.Identity{ID: id, Epoch: epoch, Valid: true, Protocol: t.protocol}, nil
}
