package fluss

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/flusswire"
	"github.com/sluice/sluice/messages"
)

// A put names its columns, so that the server leaves alone any that were added since. Some tables
// take only whole rows, and the server pads those with nulls. So before a request with such puts,
// the connection asks its server whether the schema is still the latest, under the request's own id.

// schemaTrustedFor bounds how often a table's schema is checked, since each check reads from ZooKeeper.
const schemaTrustedFor = 20 * time.Millisecond

var errColumnAdded = errors.New("a column has been added, which the put leaves out and would set to null")

// A schemaCheck is a question about a table, whose answer a request is waiting for.
type schemaCheck struct {
	table *table
	asked time.Time
	// isPut has the request's records, batch by batch. The others are deletes, which a new column does not affect.
	isPut  [][]bool
	passed chan bool
}

// newSchemaCheck returns nil if the request needs none.
func newSchemaCheck(req *driver.Request) *schemaCheck {
	if len(req.Batches) == 0 {
		return nil
	}
	t := req.Batches[0].Table.(*table)
	if !t.replacesRows {
		return nil
	}
	if at := t.confirmedAt.Load(); at != nil && time.Since(*at) < schemaTrustedFor {
		return nil
	}
	isPut, anyPut := make([][]bool, len(req.Batches)), false
	for i, batch := range req.Batches {
		for _, r := range batch.Records {
			isPut[i], anyPut = append(isPut[i], r.Op == messages.Put), anyPut || r.Op == messages.Put
		}
	}
	if !anyPut {
		return nil
	}
	return &schemaCheck{table: t, asked: time.Now(), isPut: isPut, passed: make(chan bool, 1)}
}

func (s *schemaCheck) frame(id int32) flusswire.Message {
	return append(flusswire.BeginFrame(nil, flusswire.GetTableInfo, 0, id), s.table.path.Request()...)
}

// judge reports whether the request may be sent. If not, resp is the answer to it.
func (s *schemaCheck) judge(m *manifest, answer flusswire.Answer, resp *driver.Response) (passed bool, _ error) {
	if answer.Refusal != nil {
		m.answerAll(resp, verdictOnCheck(answer.Refusal))
		return false, nil
	}
	info, err := flusswire.DecodeTableInfo(answer.Body)
	switch {
	case err != nil:
		return false, err
	case info.ID != s.table.info.ID:
		m.answerAll(resp, with(driver.Refused(driver.Retry, errRecreated), driver.NotHere, messages.ReasonNone))
	case info.Schema > s.table.info.Schema:
		s.refusePuts(m, resp)
	default:
		s.table.confirmedAt.Store(&s.asked)
		return true, nil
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
func (s *schemaCheck) refusePuts(m *manifest, resp *driver.Response) {
	err := fmt.Errorf("%w, since the table takes no partial update: %w", errColumnAdded, s.table.noPartialUpdate)
	m.answerAll(resp, with(driver.Refused(driver.Fail, err), driver.Suspect, messages.ReasonNone))
	for i, batch := range s.isPut {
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
