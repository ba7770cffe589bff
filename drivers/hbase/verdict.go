package hbase

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// A level is how much of a Multi an exception refuses.
type level uint8

const (
	ofCall level = iota
	ofRegion
	ofAction
)

var (
	nodeBusy   = messages.Signal{Reason: messages.ReasonBusy, Scope: messages.ScopeNode}
	regionBusy = messages.Signal{Reason: messages.ReasonBusy, Scope: messages.ScopeBucket}
	nodeDown   = messages.Signal{Reason: messages.ReasonUnavailable, Scope: messages.ScopeNode}
)

// verdictOn is the exception table. It goes by name and text, and refine adds what the stack trace tells.
func verdictOn(e *hbasewire.Exception, at level) driver.Verdict {
	if strings.HasPrefix(e.Message, "Rejecting large batch operation") && at == ofCall { // a plain IOException
		return tooLarge(e)
	}
	retry := driver.Refused(driver.Retry, public(e))
	switch e.Name() {
	case "CallQueueTooBigException", "CallDroppedException":
		retry.Signal = nodeBusy
	case "RegionTooBusyException":
		retry.Signal = regionBusy
	case "RpcThrottlingException":
		retry.Signal = messages.Signal{Reason: messages.ReasonQuota, Scope: messages.ScopeTable, Wait: throttleWait(e.Message)}
	case "MultiActionResultTooLarge", "RetryImmediatelyException":
		if at != ofAction {
			return driver.Refused(driver.Split, public(e))
		}
		return driver.Refused(driver.Resend, public(e))

	case "NotServingRegionException", "WrongRegionException":
		retry.Evidence = driver.NotHere
	case "RegionMovedException":
		retry.Evidence, retry.Hint, retry.HintVersion = movedTo(e.Message)
	case "RegionOpeningException": // it is in the right place
	case "ServerNotRunningYetException": // a restarted server has lost its regions
		retry.Signal, retry.Evidence = nodeDown, driver.Suspect
	case "RegionServerStoppedException", "RegionServerAbortedException":
		if at == ofAction { // it went down in the middle of the work
			retry.Outcome = messages.Unknown
		}
		retry.Evidence = driver.NotHere

	case "RequestTooBigException":
		return tooLarge(e)
	case "RowTooBigException": // the row that was to be read, so a smaller batch would not help
		return driver.Refused(driver.Fail, fmt.Errorf("%w: %w", messages.ErrTooLarge, public(e)))
	case "TableNotFoundException":
		return driver.Refused(driver.Fail, fmt.Errorf("%w: %w", messages.ErrNoSuchTable, public(e)))
	case "NoSuchColumnFamilyException", "FailedSanityCheckException", "ConstraintException":
		return driver.Refused(driver.Fail, public(e))
	case "AccessDeniedException", "SpaceLimitingException", "QuotaExceededException", "TableNotEnabledException":
		return driver.Refused(driver.Fail, driver.Permanent(public(e)))
	case "DoNotRetryIOException":
		return verdictOnText(e)
	default:
		return verdictOnUnlisted(e)
	}
	return retry
}

// verdictOnText tells apart the refusals that have no class of their own.
func verdictOnText(e *hbasewire.Exception) driver.Verdict {
	says := func(text string) bool { return strings.Contains(e.Message, text) }
	switch {
	case says("exceeds limit of"):
		return tooLarge(e) // one oversized cell fails all the puts around it
	case says("Field is not a long"):
		return driver.Refused(driver.Fail, public(e))
	case says("region is read only"):
		return driver.Refused(driver.Fail, driver.Permanent(public(e)))
	default: // a coprocessor may throw it after the write
		return driver.Doubtful(driver.Fail, public(e))
	}
}

func verdictOnUnlisted(e *hbasewire.Exception) driver.Verdict {
	if e.DoNotRetry {
		return driver.Doubtful(driver.Fail, public(e))
	}
	verdict := driver.Doubtful(driver.Retry, public(e))
	if e.Overloaded {
		verdict.Signal = nodeBusy
	} else {
		verdict.Evidence = driver.Suspect // a dying server's log fails in many ways
	}
	return verdict
}

func tooLarge(e *hbasewire.Exception) driver.Verdict {
	return driver.Refused(driver.Split, fmt.Errorf("%w: %w", messages.ErrTooLarge, public(e)))
}

// inRun reports whether an action is one of several consecutive puts and deletes. A
// server carries those out together, and reports an exception that it meets for all of them.
func inRun(actions []action, i int) bool {
	plainAt := func(i int) bool { return i >= 0 && i < len(actions) && plainWrite(actions[i].op) }
	return plainAt(i) && (plainAt(i-1) || plainAt(i+1))
}

// refine fits the verdict on an exception to action i of a batch that was answered record by record.
func refine(verdict driver.Verdict, e *hbasewire.Exception, actions []action, i int) driver.Verdict {
	shared := inRun(actions, i)
	switch {
	case e.Stage == hbasewire.BeforeWriting:
		verdict.Outcome = messages.NotApplied
	case e.Stage == hbasewire.AfterWriting, e.Stage == hbasewire.WhileWriting && shared:
		// A region writes a run in parts if it is long or has to wait for a row lock, and may refuse a later part.
		verdict.Outcome = messages.Unknown
	}
	switch {
	case !shared:
	case e.InCoprocessor && verdict.Signal.Reason == messages.ReasonNone:
		verdict.Action = driver.Split // constraints and permissions judge one record at a time
	case actions[i].op == messages.Delete && e.Name() == "SpaceLimitingException" && strings.HasPrefix(e.Message, "NO_INSERTS "):
		verdict.Action = driver.Resend // that policy refused only the puts around it
	}
	return verdict
}

// refuseCall fills in the response to a call that was refused whole.
func refuseCall(e *hbasewire.Exception, batches int, resp *driver.Response) {
	verdict := verdictOn(e, ofCall)
	resp.TooLarge = verdict.Action == driver.Split
	if resp.TooLarge && batches > 1 {
		// Each batch may fit by itself, and Split would fail those of one record.
		verdict = driver.Refused(driver.Retry, public(e))
	}
	for range batches {
		resp.Verdicts = append(resp.Verdicts, verdict)
	}
}

var hintPattern = regexp.MustCompile(`hostname=(\S+) port=(\d+) startCode=\S+ As of locationSeqNum=(-?\d+)`)

func movedTo(message string) (driver.Evidence, driver.Node, int64) {
	if hint := hintPattern.FindStringSubmatch(message); hint != nil {
		node := nodeAt(net.JoinHostPort(hint[1], hint[2]))
		if version, err := strconv.ParseInt(hint[3], 10, 64); err == nil && node.ID != "" {
			return driver.Moved, node, version
		}
	}
	return driver.NotHere, driver.Node{}, 0
}

// maxWait keeps an absurd wait from overflowing.
const maxWait = 24 * time.Hour

var (
	waitPattern = regexp.MustCompile(`(\d+(?:\.\d+)?) ?(hr|min|sec|ms)`)
	waitUnits   = map[string]time.Duration{"hr": time.Hour, "min": time.Minute, "sec": time.Second, "ms": time.Millisecond}
)

// throttleWait reads a text such as "number of write requests exceeded - wait 1min, 2sec, 30ms".
func throttleWait(message string) time.Duration {
	_, wait, _ := strings.Cut(message, " - wait ")
	var sum float64
	for _, part := range waitPattern.FindAllStringSubmatch(wait, -1) {
		number, _ := strconv.ParseFloat(part[1], 64) // out of range it is infinite
		sum += number * float64(waitUnits[part[2]])
	}
	return time.Duration(min(sum, float64(maxWait)))
}
