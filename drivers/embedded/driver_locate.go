package embedded

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A bucketID is the handle of a bucket.
type bucketID int64

func (id bucketID) String() string { return strconv.FormatInt(int64(id), 10) }

// label returns what users see of the table's serial'th bucket.
func label(ranged bool, serial int) messages.Bucket {
	if ranged {
		return messages.Bucket{}.Named("range-" + strconv.Itoa(serial))
	}
	return messages.BucketNumber(serial)
}

func (c *remote) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	answers := make([]driver.Located, len(queries))
	subjects := make([]string, len(queries))
	for i, q := range queries {
		subjects[i] = q.Table + "/" + q.Space + "/" + string(q.Key)
	}
	err := c.ask(ctx, question{
		write: func(w *wire.Writer) {
			w.Kind(wire.Lookup)
			w.Count(len(queries))
			for _, q := range queries {
				// No table has a longer name or split key, so the excess cannot change the answer.
				w.Query(wire.Query{
					Table:   q.Table[:min(len(q.Table), maxTableName+1)],
					Key:     q.Key[:min(len(q.Key), maxRowKey)],
					Writing: q.Writing,
				})
			}
		},
		read: func(r *wire.Reader, nodes []driver.Node) {
			for i, q := range queries {
				answers[i] = c.readLocated(r, q, nodes)
			}
		},
	}, subjects...)
	if err != nil {
		for i := range answers {
			answers[i] = driver.Located{Err: err}
		}
	}
	return answers
}

func (c *remote) readLocated(r *wire.Reader, q driver.Query, nodes []driver.Node) driver.Located {
	if err := r.Status().Err(); err != nil {
		return driver.Located{Err: fmt.Errorf("looking up %q: %w", q.Table, err)}
	}
	schema := r.Schema()
	table, known := q.Known.(*snapshot)
	if !known || table.Schema != schema {
		table = &snapshot{Schema: schema, transactional: c.transactor != nil}
	}
	locations := make([]driver.Location, r.Count(wire.PlaceBytes))
	r.Require(len(locations) > 0, "a table has no buckets")
	for i := 0; i < len(locations) && r.OK(); i++ {
		p := r.Place(len(nodes))
		id := bucketID(p.ID)
		l := driver.Location{ID: id.String(), Bucket: label(schema.Ranged, p.Serial), Version: p.Version, Handle: id}
		if p.Node >= 0 {
			l.Node = nodes[p.Node]
		}
		if schema.Ranged {
			l.Start, l.End = p.Start, p.End
			r.Require(len(p.End) == 0 || bytes.Compare(p.Start, p.End) < 0, "a range is empty")
			r.Require(i == 0 || len(p.Start) > 0 && bytes.Equal(locations[i-1].End, p.Start), "ranges do not meet")
		} else {
			r.Require(p.Serial == i, "buckets are out of order")
		}
		locations[i] = l
	}
	return driver.Located{Table: table, Locations: locations}
}
