package fluss

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// verdictOn is the error table: what the refusal of a bucket, or of a whole request to a node, means for a batch.
func verdictOn(refusal *flusswire.Error, scope messages.Scope) driver.Verdict {
	err := public(refusal)
	refused, doubtful := driver.Refused(driver.Retry, err), driver.Doubtful(driver.Retry, err)
	switch refusal.Code {
	case flusswire.OutOfOrderSequence, flusswire.UnknownWriterID:
		return driver.Refused(driver.OutOfSequence, err)

	case flusswire.DiskWriteLocked:
		refused.Signal = messages.Signal{Reason: messages.ReasonDisk, Scope: scope}
		return refused
	case flusswire.StorageBackpressure:
		refused.Signal = messages.Signal{Reason: messages.ReasonPressure, Pressure: 1}
		return refused
	case flusswire.HistoricalThrottled:
		return with(refused, driver.NoEvidence, messages.ReasonBusy)
	case flusswire.NotEnoughReplicas:
		return with(refused, driver.NoEvidence, messages.ReasonUnavailable)
	case flusswire.NotEnoughReplicasAfterAppend:
		return with(doubtful, driver.NoEvidence, messages.ReasonUnavailable)
	case flusswire.RequestTimeOut: // the replicas are falling behind
		return with(doubtful, driver.NoEvidence, messages.ReasonBusy)
	case flusswire.LogStorage, flusswire.KVStorage, flusswire.Storage:
		return with(doubtful, driver.Suspect, messages.ReasonDisk)

	case flusswire.NotLeaderOrFollower: // it can come after the append, while the server waits for its replicas
		return with(doubtful, driver.NotHere, messages.ReasonNone)
	// After the append a server says these only of a bucket that has been dropped, and its rows with it.
	case flusswire.UnknownTableOrBucket, flusswire.LeaderNotAvailable, flusswire.InvalidBucketRouting,
		flusswire.TableNotExist, flusswire.PartitionNotExists:
		return with(refused, driver.NotHere, messages.ReasonNone)
	case flusswire.Network:
		return with(doubtful, driver.Suspect, messages.ReasonNone)
	case flusswire.SchemaNotExist: // the server has yet to hear of it
		return refused

	case flusswire.RecordTooLarge:
		return driver.Refused(driver.Split, fmt.Errorf("%w: %w", messages.ErrTooLarge, err))
	case flusswire.DeletionDisabled, flusswire.CorruptMessage, flusswire.CorruptRecord:
		return driver.Refused(driver.Split, err)
	case flusswire.InvalidTable, flusswire.NonPrimaryKeyTable, flusswire.InvalidTargetColumn, flusswire.TableNotPartitioned:
		return driver.Refused(driver.Fail, err)
	case flusswire.UnsupportedVersion, flusswire.InvalidRequiredAcks, flusswire.AuthenticateFailed, flusswire.Authorization:
		return driver.Refused(driver.Fail, driver.Permanent(err))
	default: // there is no telling whether it came before the append
		return driver.Doubtful(driver.Fail, err)
	}
}

var errCrowdedOut = errors.New("the rows of other buckets left no room in the answer")

// verdictOnLeftOut is for gets whose rows, of that size, found no room in an answer.
// A split would fail a lone get, so one whose rows would fit by themselves is retried.
func verdictOnLeftOut(size, gets int) driver.Verdict {
	if gets == 1 && size <= flusswire.MaxFrame {
		return driver.Refused(driver.Retry, errCrowdedOut)
	}
	return verdictOnOversized(size)
}

func verdictOnOversized(size int) driver.Verdict {
	return driver.Refused(driver.Split, fmt.Errorf("%w: an answer of %d bytes, over the limit of %d", messages.ErrTooLarge, size, flusswire.MaxFrame))
}

func with(verdict driver.Verdict, evidence driver.Evidence, reason messages.Reason) driver.Verdict {
	verdict.Evidence, verdict.Signal.Reason = evidence, reason
	return verdict
}
