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
	table  *table
	asked  time.Time
	passed chan bool
}

// newSchemaCheck returns nil if the request needs none.
func newSchemaCheck(req *driver.Request) *schemaCheck {
	if len(req.Batches) == 0 {
		return nil
	}
	t := req.Batches[0].Table.(*table)
	if !t.replacesRows || req.Batches[0].Records[0].Op != messages.Put {
		return nil
	}
	if at := t.confirmedAt.Load(); at != nil && time.Since(*at) < schemaTrustedFor {
		return nil
	}
	return &schemaCheck{table: t, asked: time.Now(), passed: make(chan bool, 1)}
}

func (s *schemaCheck) frame(id int32) flusswire.Message {
	return append(flusswire.BeginFrame(nil, flusswire.GetTableInfo, 0, id), s.table.path.Request()...)
}

// judge returns the verdict on the request's batches if they must not be sent.
func (s *schemaCheck) judge(answer flusswire.Answer) (*driver.Verdict, error) {
	t := s.table
	if refusal := answer.Refusal; refusal != nil {
		switch err := controlError(refusal); {
		case errors.Is(err, messages.ErrNoSuchTable):
			return new(with(driver.Refused(driver.Retry, public(refusal)), driver.NotHere, messages.ReasonNone)), nil
		case driver.IsPermanent(err):
			return new(driver.Refused(driver.Fail, public(refusal))), nil
		default:
			return new(driver.Refused(driver.Retry, err)), nil
		}
	}
	info, err := flusswire.DecodeTableInfo(answer.Body)
	switch {
	case err != nil:
		return nil, err
	case info.ID != t.info.ID:
		return new(with(driver.Refused(driver.Retry, errRecreated), driver.NotHere, messages.ReasonNone)), nil
	case info.Schema > t.info.Schema:
		err := fmt.Errorf("%w, since the table takes no partial update: %w", errColumnAdded, t.noPartialUpdate)
		return new(with(driver.Refused(driver.Fail, err), driver.Suspect, messages.ReasonNone)), nil
	default:
		t.confirmedAt.Store(&s.asked)
		return nil, nil
	}
}
