package fluss

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// schemaTrustedFor bounds how often a table's schema is checked, since each check reads from ZooKeeper.
const schemaTrustedFor = 20 * time.Millisecond

var errColumnAdded = errors.New("a column has been added, which the put leaves out and would set to null")

// A tableCheck asks a connection's server about a table, before a request and under its id. There are two reasons.
//
// Requests name a table only by its ID, which another cluster at the same address would take for one of
// its own. So a connection checks each table before it first uses it.
//
// A put lists its columns, so that the server leaves alone any that were added since. But some tables take only
// whole rows, which the server pads with nulls. So before puts to those, the schema must still be the latest.
type tableCheck struct {
	request *driver.Request
	table   *table
	asked   time.Time
	// replaces says that some of the records replace a whole row.
	replaces bool
	passed   chan bool
}

// newTableCheck returns nil if the request needs none.
func (c *conn) newTableCheck(req *driver.Request) *tableCheck {
	if len(req.Batches) == 0 {
		return nil
	}
	t := req.Batches[0].Table.(*table)
	at := t.confirmedAt.Load()
	replaces := t.replacesRows && (at == nil || time.Since(*at) >= schemaTrustedFor) && slices.ContainsFunc(req.Batches, hasPuts)
	if !replaces && c.checked[t.info.Incarnation] {
		return nil
	}
	return &tableCheck{request: req, table: t, asked: time.Now(), replaces: replaces, passed: make(chan bool, 1)}
}

// deletesOf returns the places of the deletes in a batch for a table whose puts replace rows.
func deletesOf(b *driver.Batch) []int {
	deletes, _ := b.Notes.([]int)
	return deletes
}

func hasPuts(b *driver.Batch) bool { return !b.Gets && len(deletesOf(b)) < b.Size.Records }

func (s *tableCheck) frame() flusswire.Message {
	return append(flusswire.BeginFrame(nil, flusswire.GetTableInfo, 0, s.request.ID), s.table.path.Request()...)
}

// judge reports whether the request may be sent. If not, resp is the answer to it.
func (s *tableCheck) judge(m *manifest, answer flusswire.Answer, resp *driver.Response) (passed bool, _ error) {
	if answer.Refusal != nil {
		m.answerAll(resp, verdictOnCheck(answer.Refusal))
		return false, nil
	}
	info, err := flusswire.DecodeTableInfo(answer.Body)
	switch {
	case err != nil:
		return false, err
	case info.Incarnation != s.table.info.Incarnation:
		m.answerAll(resp, with(driver.Refused(driver.Retry, errRecreated), driver.NotHere, messages.ReasonNone))
	case info.Schema <= s.table.info.Schema:
		s.table.confirmedAt.Store(&s.asked)
		return true, nil
	case !s.replaces:
		return true, nil
	default:
		s.refusePuts(m, resp)
	}
	return false, nil
}

func verdictOnCheck(refusal *flusswire.Error) driver.Verdict {
	switch err := controlError(refusal); {
	case errors.Is(err, messages.ErrNoSuchTable):
		return with(driver.Refused(driver.Retry, public(refusal)), driver.NotHere, messages.ReasonNone)
	case driver.IsPermanent(err):
		return driver.Refused(driver.Fail, public(refusal))
	default:
		return driver.Refused(driver.Retry, err)
	}
}

// refusePuts fails the puts, has the deletes sent again without them, and asks for the new schema.
func (s *tableCheck) refusePuts(m *manifest, resp *driver.Response) {
	err := fmt.Errorf("%w, since the table takes no partial update: %w", errColumnAdded, s.table.noPartialUpdate)
	m.answerAll(resp, with(driver.Refused(driver.Fail, err), driver.Suspect, messages.ReasonNone))
	for i, b := range s.request.Batches {
		verdict := &resp.Verdicts[i]
		verdict.Answers = slices.Repeat([]driver.Answer{verdict.Answer}, b.Size.Records)
		for _, place := range deletesOf(b) {
			verdict.Answers[place].Action = driver.Resend
		}
	}
}
