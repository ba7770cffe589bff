package fluss

import (
	"errors"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// schemaTrustedFor bounds how often a table's schema is checked, since each check reads from ZooKeeper.
const schemaTrustedFor = 20 * time.Millisecond

var errColumnAdded = errors.New("a column has been added to the table")

// A tableCheck asks a connection's server about a table, before a request and under its id. There are two reasons.
//
// Requests name a table only by its ID, which another cluster at the same address would take for one of
// its own. So a connection checks each table before it first uses it.
//
// A write lists its columns, so that the server leaves alone any that were added since. Two kinds of request are
// right only while their schema is the latest. Some tables take only whole rows, which the server pads with nulls.
// And deletes that share a request with puts share their list, so they would keep a row that has a newer column.
// Under a newer schema the request is refused unsent, and the lookup that follows has its records routed again.
type tableCheck struct {
	request *driver.Request
	table   *table
	asked   time.Time
	// needsLatest says that the request is of one of those kinds.
	needsLatest bool
	passed      chan bool
}

// newTableCheck returns nil if the request needs none.
func (c *conn) newTableCheck(req *driver.Request) *tableCheck {
	if len(req.Batches) == 0 {
		return nil
	}
	t := req.Batches[0].Table.(*table)
	at := t.confirmedAt.Load()
	needsLatest := dependsOnSchema(t, req) && (at == nil || time.Since(*at) >= schemaTrustedFor)
	if !needsLatest && c.checked[t.info.Incarnation] {
		return nil
	}
	return &tableCheck{request: req, table: t, asked: time.Now(), needsLatest: needsLatest, passed: make(chan bool, 1)}
}

func dependsOnSchema(t *table, req *driver.Request) bool {
	removing, others := countRemovals(req)
	return !req.Batches[0].Gets && others > 0 && (t.replacesRows || removing > 0)
}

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
	case !s.needsLatest:
		return true, nil
	default:
		m.answerAll(resp, with(driver.Refused(driver.Retry, errColumnAdded), driver.NotHere, messages.ReasonNone))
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
