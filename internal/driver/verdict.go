package driver

import (
	"time"

	"github.com/sluice/sluice/messages"
)

// A Verdict is what a server's answer means for one batch.
type Verdict struct {
	// Answer is the fate of all of the batch's records, unless Answers is set.
	Answer
	// Answers, if not nil, has the fate of each record, in order. The engine keeps the slice.
	// A table with a Sequence stores all of a batch or none, so its answers
	// are either all Done or all NotApplied.
	Answers []Answer
	// Offset is that of the first record of an applied batch, or -1.
	Offset int64
	// Signal goes with Retry, where it replaces the ordinary backoff, and with
	// Done, where it slows the bucket down. A rejection of the whole request
	// is repeated in each verdict, with ScopeNode.
	Signal messages.Signal
	// Evidence is what the answer says about the bucket's location.
	Evidence Evidence
	// Hint and HintVersion go with Moved.
	Hint        Node
	HintVersion int64
}

// An Answer is the fate of a record in one attempt.
type Answer struct {
	Action Action
	// Outcome is of this attempt alone: Applied with Done, and otherwise
	// NotApplied if the server certainly stored nothing, or Unknown.
	Outcome messages.Outcome
	// Found, Value and Fields go to the caller, who keeps them.
	Found  bool
	Value  []byte
	Fields []messages.Field
	// Parts, for a Combined record, is nil or has the Value and Fields of each record that it stands for.
	Parts []Answer
	// Err is the server's reason, for any Action but Done. It wraps
	// messages.ErrTooLarge or messages.ErrNoSuchTable where they apply.
	Err error
}

// An Action is what the engine should do next.
type Action uint8

const (
	// Fail ends the records: trying again would not help.
	Fail Action = iota
	// Done ends the records as applied.
	Done
	// Retry sends the records again after a backoff.
	Retry
	// Split sends each half at once, and fails a record that is refused alone.
	// If Err matches messages.ErrTooLarge, later batches are kept smaller.
	Split
	// Resend is for single answers: the record was only passed over because of
	// others in its batch. It goes again at once and spends no retry.
	Resend
	// OutOfSequence means that the server will not take this sequence number
	// under this identity: there is a gap, or it has forgotten or fenced the producer.
	OutOfSequence
)

// Evidence is what an answer says about where a bucket is.
type Evidence uint8

const (
	// NoEvidence leaves the location alone.
	NoEvidence Evidence = iota
	// Suspect asks for a refresh but keeps the location, as after a failed disk.
	Suspect
	// NotHere means that the node does not serve the bucket.
	NotHere
	// Moved is NotHere with a hint of the node that does.
	Moved
)

// A Throttle is a quota's penalty, announced in an otherwise ordinary answer.
type Throttle struct {
	Wait time.Duration
	// Served says that the server delayed its answer by Wait, so the client need not wait again.
	Served bool
}

// Stored returns the verdict on a batch that was applied, from offset on, or -1.
func Stored(offset int64) Verdict {
	return Verdict{Answer: Answer{Action: Done, Outcome: messages.Applied}, Offset: offset}
}

// Refused returns the verdict on a batch that was certainly not stored.
func Refused(action Action, err error) Verdict {
	return Verdict{Answer: Answer{Action: action, Outcome: messages.NotApplied, Err: err}, Offset: -1}
}

// Doubtful returns the verdict on a batch that may have been stored.
func Doubtful(action Action, err error) Verdict {
	return Verdict{Answer: Answer{Action: action, Outcome: messages.Unknown, Err: err}, Offset: -1}
}
