package fluss

import (
	"errors"
	"fmt"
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
	table *table
	asked time.Time
	// replaces says, batch by batch, which records replace a whole row. It is nil if none does.
	replaces [][]bool
	passed   chan bool
}

// newTableCheck returns nil if the request needs none.
func (c *conn) newTableCheck(req *driver.Request) *tableCheck {
	if len(req.Batches) == 0 {
		return nil
	}
	t := req.Batches[0].Table.(*table)
	var replaces [][]bool
	if at := t.confirmedAt.Load(); t.replacesRows && (at == nil || time.Since(*at) >= schemaTrustedFor) {
		replaces = putsOf(req.Batches)
	}
	if replaces == nil && c.checked[t.info.Incarnation] {
		return nil
	}
	return &tableCheck{table: t, asked: time.Now(), replaces: replaces, passed: make(chan bool, 1)}
}

// putsOf says which records are puts, or returns nil if none is.
func putsOf(batches []driver.Batch) [][]bool {
	isPut, anyPut := make([][]bool, len(batches)), false
	for i, batch := range batches {
		for _, r := range batch.Records {
			isPut[i], anyPut = append(isPut[i], r.Op == messages.Put), anyPut || r.Op == messages.Put
		}
	}
	if !anyPut {
		return nil
	}
	return isPut
}

func (s *tableCheck) frame(id int32) flusswire.Message {
	return append(flusswire.BeginFrame(nil, flusswire.GetTableInfo, 0, id), s.table.path.Request()...)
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
	case s.replaces == nil:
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
	for i, batch := range s.replaces {
		verdict := &resp.Verdicts[i]
		for _, isPut := range batch {
			answer := verdict.Answer
			if !isPut {
				answer.Action = driver.Resend
			}
			verdict.Answers = append(verdict.Answers, answer)
		}
	}
}
