package fluss

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

var errNewSchema = errors.New("which is not known yet")

// listedBy returns the names of the columns that a get asks for, or nil if it asks for all.
func listedBy(r *messages.Record) (names []string) {
	for _, f := range r.Fields {
		if f.Kind() == messages.KindColumn {
			names = append(names, f.Name)
		}
	}
	return names
}

// decodeRows reads what one bucket found: the values of each key, in order.
func (e *entry) decodeRows(result flusswire.Field, answerOf func(*table, flusswire.Field, []string) driver.Answer) (driver.Verdict, error) {
	verdict := driver.Stored(-1)
	verdict.Answers = make([]driver.Answer, 0, e.records)
	for values := range result.Select(5) {
		i := len(verdict.Answers)
		if i == e.records {
			return verdict, fmt.Errorf("it has more than %d rows", e.records)
		}
		var listed []string
		if i < len(e.listed) {
			listed = e.listed[i]
		}
		answer := answerOf(e.latest, values, listed)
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

// answerToGet gives a stored row, if there is one, to the get that listed these columns, or none.
func (t *table) answerToGet(values flusswire.Field, listed []string) driver.Answer {
	answer := driver.Stored(-1).Answer
	for value := range values.Select(1) {
		fields, err := t.decodeRow(value.Bytes())
		if err != nil {
			return answerToUndecoded(err)
		}
		if t.valueColumn >= 0 && (listed == nil || slices.Contains(listed, t.config.ValueColumn)) {
			answer.Value = fields[t.valueColumn].Bytes()
		}
		if answer.Found = true; listed == nil {
			answer.Fields = slices.DeleteFunc(fields, t.hasOwnPlace)
		} else {
			answer.Fields = t.project(fields, listed)
		}
	}
	return answer
}

func answerToUndecoded(err error) driver.Answer {
	if errors.Is(err, errNewSchema) {
		return driver.Refused(driver.Retry, err).Answer
	}
	return driver.Refused(driver.Fail, err).Answer
}

// decodeRow returns a field for each of t's columns, whichever schema the stored row has.
func (t *table) decodeRow(value []byte) ([]messages.Field, error) {
	schema, row, err := flussrow.SplitValue(bytes.Clone(value))
	if err != nil {
		return nil, err
	}
	stored := t.rowType(schema)
	if stored == nil {
		return nil, fmt.Errorf("a row has schema %d, %w", schema, errNewSchema)
	}
	fields, err := stored.DecodeRow(row, t.Format)
	if err == nil && stored != t.Row {
		fields = t.upgrade(stored, fields)
	}
	return fields, err
}

func (t *table) project(row []messages.Field, listed []string) []messages.Field {
	fields := make([]messages.Field, 0, len(listed))
	for _, name := range listed {
		if column := t.position(name); column >= 0 {
			fields = append(fields, row[column])
		}
	}
	return fields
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
