package admit

import (
	"sort"

	"github.com/sluice/sluice/messages"
)

// NodeOf returns the name of the node where a result's bucket was last known to be, or "" if there is none.
func (ad *Admitter) NodeOf(tableName string, r *messages.Result) string {
	t, found := ad.tables.Load(tableName)
	if !found || r.Bucket == (messages.Bucket{}) {
		return ""
	}
	routes := t.(*table).routes.Load()
	i, numbered := r.Bucket.Number()
	s := routes.root
	if numbered {
		s = routes.space(r.Bucket.Name())
	} else if s != nil {
		i = sort.Search(len(s.Buckets), func(i int) bool { return s.Buckets[i].Span().EndsAfter(r.Record.Key) })
	}
	if s == nil || i < 0 || i >= len(s.Buckets) {
		return ""
	}
	d, _ := s.Buckets[i].(*destination)
	if d == nil {
		return ""
	}
	return d.location.Load().NodeName
}
