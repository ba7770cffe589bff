package fluss

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// answerAll gives every batch of the request, or its probe, the same verdict.
func (m *manifest) answerAll(resp *driver.Response, verdict driver.Verdict) {
	resp.ID, resp.Verdicts = m.id, resp.Verdicts[:0]
	for range max(len(m.entries), 1) {
		resp.Verdicts = append(resp.Verdicts, verdict)
	}
}

// decode fills resp in from the answer to m.
func (m *manifest) decode(answer flusswire.Answer, resp *driver.Response) error {
	if answer.Refusal != nil {
		m.answerAll(resp, verdictOn(answer.Refusal, messages.ScopeNode))
		return nil
	}
	if err := answer.CheckSize(); err != nil {
		return err
	}
	if m.unsent != nil {
		m.answerAll(resp, driver.Refused(driver.Fail, m.unsent))
		return nil
	}
	m.answerAll(resp, driver.Stored(-1))
	var d flusswire.Decoder
	answered := 0
	for f := range d.Fields(answer.Body) {
		if f.Number != 1 {
			continue
		}
		if err := m.decodeBucket(f, resp.Verdicts); err != nil {
			return fmt.Errorf("%w: %w", flusswire.ErrMalformed, err)
		}
		answered++
	}
	if answered != len(m.entries) {
		return fmt.Errorf("%w: it has %d of %d buckets", flusswire.ErrMalformed, answered, len(m.entries))
	}
	return d.Err
}

func (m *manifest) decodeBucket(result flusswire.Field, verdicts []driver.Verdict) (err error) {
	from, verdict := address{flusswire.None, flusswire.None}, driver.Stored(-1)
	var code flusswire.Code
	var message []byte
	trimmed := 0
	for f := range result.Fields() {
		switch {
		case f.Number == 1:
			from.partition = f.Int()
		case f.Number == 2:
			from.bucket = f.Int32()
		case f.Number == 3:
			code = flusswire.Code(f.Int32())
		case f.Number == 4:
			message = f.Bytes()
		case f.Number == flusswire.TrimmedSize && m.isRead():
			trimmed = int(f.Int())
		case f.Number == 5 && m.api == flusswire.ProduceLog:
			verdict.Offset = max(f.Int(), -1)
		case f.Number == 6 && m.api == flusswire.PutKV && f.Float() > 0:
			verdict.Signal = messages.Signal{Reason: messages.ReasonPressure, Pressure: float64(min(f.Float(), 1))}
		}
	}
	i, asked := slices.BinarySearchFunc(m.entries, from, entry.compare)
	if !asked || m.entries[i].answered {
		return fmt.Errorf("bucket %d is answered twice, or was not asked", from.bucket)
	}
	e := &m.entries[i]
	switch e.answered = true; {
	case code == flusswire.DuplicateSequence && !m.isRead():
		verdict = driver.Stored(-1)
	case code != 0:
		verdict = verdictOn(flusswire.NewError(code, message), messages.ScopeBucket)
	case trimmed > 0:
		verdict = verdictOnLeftOut(trimmed, e.records)
	case m.api == flusswire.Lookup:
		verdict, err = e.decodeRows(result, (*table).answerToGet)
	case m.api == flusswire.PrefixLookup:
		verdict, err = m.decodePrefixes(e, result)
	}
	verdicts[e.batch] = verdict
	return err
}
