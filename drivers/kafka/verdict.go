package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

var errBystander = errors.New("another record of the batch was refused")

// verdictOn is the error table: what a partition's error code means for the batch.
func verdictOn(code int16, message string) driver.Verdict {
	known, err := kerr.TypedErrorForCode(code), kafkawire.Refusal(code, &message)
	switch known {
	case kerr.DuplicateSequenceNumber:
		return driver.Stored(-1)
	case kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch, kerr.UnknownProducerID,
		// Only the coordinator can tell a fenced client from an expired transaction, and does so in its answer to the abort.
		kerr.ProducerFenced, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.InvalidProducerIDMapping:
		return driver.Refused(driver.OutOfSequence, err)

	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return driver.Refused(driver.Split, fmt.Errorf("%w: %w", messages.ErrTooLarge, err))
	case kerr.InvalidRecord, kerr.InvalidTimestamp,
		kerr.CorruptMessage: // what Kafka 2.1 calls an invalid record
		return driver.Refused(driver.Split, err)

	case kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition:
		// Either can come after the append, while the broker waits for its replicas.
		return with(driver.Doubtful(driver.Retry, err), driver.NotHere, messages.ReasonNone)
	case kerr.LeaderNotAvailable, kerr.ReplicaNotAvailable, kerr.FencedLeaderEpoch, kerr.UnknownTopicID, kerr.InconsistentTopicID:
		return with(driver.Refused(driver.Retry, err), driver.NotHere, messages.ReasonNone)
	case kerr.NetworkException:
		return with(driver.Doubtful(driver.Retry, err), driver.Suspect, messages.ReasonNone)
	case kerr.KafkaStorageError:
		// A replica takes over, but this broker gives no hint of which.
		return with(driver.Doubtful(driver.Retry, err), driver.Suspect, messages.ReasonDisk)

	case kerr.NotEnoughReplicas:
		return with(driver.Refused(driver.Retry, err), driver.NoEvidence, messages.ReasonUnavailable)
	case kerr.NotEnoughReplicasAfterAppend:
		return with(driver.Doubtful(driver.Retry, err), driver.NoEvidence, messages.ReasonUnavailable)
	case kerr.RequestTimedOut: // the replicas are falling behind, so the engine puts less in flight
		return driver.Doubtful(driver.Retry, err)
	case kerr.UnknownLeaderEpoch, kerr.ThrottlingQuotaExceeded:
		return driver.Refused(driver.Retry, err)
	case kerr.ConcurrentTransactions:
		return driver.Refused(driver.Retry, fmt.Errorf("%w: %w", driver.ErrStillEnding, err))

	case kerr.InvalidTopicException, kerr.InvalidRequiredAcks, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType, kerr.TransactionalIDAuthorizationFailed:
		return driver.Refused(driver.Fail, driver.Permanent(err))
	}
	// Of any other error there is no telling whether it came before the append.
	if known.Retriable {
		return driver.Doubtful(driver.Retry, err)
	}
	return driver.Doubtful(driver.Fail, err)
}

func with(verdict driver.Verdict, evidence driver.Evidence, reason messages.Reason) driver.Verdict {
	verdict.Evidence, verdict.Signal = evidence, messages.Signal{Reason: reason, Scope: messages.ScopeBucket}
	return verdict
}

// blamesRecords reports whether a list of records that comes with code is the whole reason for the refusal.
func blamesRecords(code int16) bool {
	return code == kerr.InvalidRecord.Code || code == kerr.InvalidTimestamp.Code
}
