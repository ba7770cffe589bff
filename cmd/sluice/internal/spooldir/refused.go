package spooldir

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonvalue"
	"github.com/sluice/sluice/spool"
)

// shownKey is how many bytes of a key the list shows.
const shownKey = 40

func eachRefusal(ctx context.Context, s *spool.Spool, visit func(spool.Refusal) error) error {
	for r, err := range s.Refusals() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// IDs returns those of all refused records.
func IDs(ctx context.Context, s *spool.Spool) (ids []uint64, err error) {
	err = eachRefusal(ctx, s, func(r spool.Refusal) error {
		ids = append(ids, r.ID)
		return nil
	})
	return ids, err
}

// List prints a line for each refused record, which starts with its ID.
func List(ctx context.Context, out io.Writer, s *spool.Spool) error {
	return eachRefusal(ctx, s, func(r spool.Refusal) error {
		key := fmt.Sprintf("key %q", r.Record.Key[:min(shownKey, len(r.Record.Key))])
		if r.Record.Key == nil {
			key = "no key"
		} else if len(r.Record.Key) > shownKey {
			key += "..."
		}
		_, err := fmt.Fprintf(out, "%d  %s  %s  %s  %s\n", r.ID, r.Refused.UTC().Format(time.RFC3339), plain(r.Record.Table), key, plain(r.Cause))
		return err
	})
}

// An exported record is all that the spool keeps of a refusal. A dead letter has no place for a table, a key or fields.
type exported struct {
	Format    int             `json:"sluice_refused_record"`
	ID        uint64          `json:"id"`
	Cause     string          `json:"cause"`
	Accepted  time.Time       `json:"accepted"`
	Refused   time.Time       `json:"refused"`
	Table     jsonvalue.Value `json:"table"`
	Op        string          `json:"op"`
	Key       jsonvalue.Value `json:"key"`
	Value     jsonvalue.Value `json:"value"`
	Timestamp string          `json:"timestamp,omitempty"`
	Bucket    *int            `json:"bucket,omitempty"`
	Fields    []field         `json:"fields,omitempty"`
}

// A field has its kind and its place in a list, because neither its value nor its name tells it apart.
type field struct {
	Name  jsonvalue.Value `json:"name"`
	Kind  string          `json:"kind"`
	Value jsonvalue.Value `json:"value"`
	Scale int32           `json:"scale,omitempty"`
}

// Export prints a line of JSON for each refused record.
func Export(ctx context.Context, out io.Writer, s *spool.Spool) error {
	return eachRefusal(ctx, s, func(refusal spool.Refusal) error {
		r := refusal.Record
		e := exported{
			Format: 1, ID: refusal.ID, Cause: refusal.Cause, Accepted: refusal.Accepted.UTC(), Refused: refusal.Refused.UTC(),
			Table: jsonvalue.Text(r.Table), Op: r.Op.String(), Key: orNull(r.Key), Value: orNull(r.Value), Fields: fieldsOf(r.Fields),
		}
		if !r.Timestamp.IsZero() {
			e.Timestamp = r.Timestamp.UTC().Format(time.RFC3339Nano) // JSON's own encoding fails for a year past 9999.
		}
		if number, numbered := r.Bucket.Number(); numbered {
			e.Bucket = &number
		}
		return writeJSON(out, e)
	})
}

func orNull(data []byte) jsonvalue.Value {
	if data == nil {
		return nil
	}
	return jsonvalue.Text(string(data))
}

func fieldsOf(fields []sluice.Field) []field {
	list := make([]field, len(fields))
	for i, f := range fields {
		list[i] = field{Name: jsonvalue.Text(f.Name), Kind: f.Kind().String()}
		_, _, list[i].Scale = f.DecimalParts()
		switch f.Kind() {
		case sluice.KindList, sluice.KindMap, sluice.KindRow:
			list[i].Value = fieldsOf(f.Items())
		default:
			list[i].Value = jsonvalue.Of(f)
		}
	}
	return list
}
