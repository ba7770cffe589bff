package fluss

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// listedBy returns the names of the columns that a get asks for, or nil if it asks for all.
func listedBy(r *messages.Record) (names []string) {
	for _, f := range r.Fields {
		if f.Kind() == messages.KindColumn {
			names = append(names, f.Name)
		}
	}
	return names
}

// decodeRows reads what one bucket found: a value for each key, in order.
func (e *entry) decodeRows(result flusswire.Field) (driver.Verdict, error) {
	verdict := driver.Stored(-1)
	verdict.Answers = make([]driver.Answer, 0, e.records)
	for f := range result.Fields() {
		if f.Number != 5 {
			continue
		}
		if len(verdict.Answers) == e.records {
			return verdict, fmt.Errorf("it has more than %d rows", e.records)
		}
		answer := verdict.Answer
		for value := range f.Fields() {
			if value.Number != 1 {
				continue
			}
			var listed []string
			if i := len(verdict.Answers); i < len(e.listed) {
				listed = e.listed[i]
			}
			answer = e.latest.answerOf(value.Bytes(), listed)
		}
		if answer.Action == driver.Retry {
			return with(driver.Refused(driver.Retry, answer.Err), driver.Suspect, messages.ReasonNone), nil
		}
		verdict.Answers = append(verdict.Answers, answer)
	}
	if len(verdict.Answers) < e.records {
		return verdict, fmt.Errorf("it has %d of %d rows", len(verdict.Answers), e.records)
	}
	return verdict, nil
}

// answerOf gives a stored row to the get that listed these columns, or none.
func (t *table) answerOf(value []byte, listed []string) driver.Answer {
	schema, row, err := flussrow.SplitValue(bytes.Clone(value))
	if err != nil {
		return driver.Refused(driver.Fail, err).Answer
	}
	stored := t.rowType(schema)
	if stored == nil {
		return driver.Refused(driver.Retry, fmt.Errorf("a row has schema %d, which is not known yet", schema)).Answer
	}
	fields, err := stored.DecodeRow(row, t.Format)
	if err != nil {
		return driver.Refused(driver.Fail, err).Answer
	}
	if stored != t.Row {
		fields = t.upgrade(stored, fields)
	}

	answer := driver.Answer{Action: driver.Done, Outcome: messages.Applied, Found: true}
	if t.valueColumn >= 0 && (listed == nil || slices.Contains(listed, t.config.ValueColumn)) {
		answer.Value = fields[t.valueColumn].Bytes()
	}
	for _, name := range listed {
		if column := t.position(name); column >= 0 {
			answer.Fields = append(answer.Fields, fields[column])
		}
	}
	if listed == nil {
		answer.Fields = slices.DeleteFunc(fields, t.hasOwnPlace)
	}
	return answer
}

// hasOwnPlace reports whether a column is the record's Key or the result's Value.
func (t *table) hasOwnPlace(f messages.Field) bool {
	return (f.Name == t.config.KeyColumn || f.Name == t.config.ValueColumn) && t.Row.Members[t.position(f.Name)].IsText()
}

// upgrade gives a row of an older schema the present columns. Those added since are null.
func (t *table) upgrade(stored *flussrow.Type, old []messages.Field) []messages.Field {
	fields := make([]messages.Field, len(t.Row.Members))
	for column, c := range t.Row.Members {
		fields[column] = messages.Null("")
		if i := slices.IndexFunc(stored.Members, func(was flussrow.Column) bool { return was.ID == c.ID }); i >= 0 {
			fields[column] = old[i]
		}
		fields[column].Name = c.Name
	}
	return fields
}
