package spool

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

// Stats returns those of the spool's client, with the spool's own in the field Spool. Package monitor shows both.
func (s *Spool) Stats() (stats sluice.Stats) {
	if s.client != nil {
		stats = s.client.Stats()
	}
	s.mu.Lock()
	queues, refused, trouble := slices.Collect(maps.Keys(s.queues)), s.refused, cmp.Or(s.damage, s.failure)
	s.mu.Unlock()
	own := &sluice.SpoolStats{
		Accepted: s.acceptedCount.Load(), Delivered: s.deliveredCount.Load(), Refused: refused.records,
		UsedBytes: refused.bytes, MaxBytes: s.maxBytes, DiskBytes: s.store.Size(), Error: textOf(trouble),
	}
	tables := map[string]sluice.SpoolTable{}
	for _, q := range queues {
		q.mu.Lock()
		h, oldest, paused := q.durable, time.UnixMilli(q.oldest), q.paused
		q.mu.Unlock()
		if h.records > 0 {
			t := tables[h.place.Table]
			t.Name, t.Paused = h.place.Table, cmp.Or(t.Paused, textOf(paused))
			t.Backlog, own.Backlog = plus(t.Backlog, h.amount, oldest), plus(own.Backlog, h.amount, oldest)
			tables[t.Name] = t
		}
	}
	for _, known := range stats.Tables {
		if t, has := tables[known.Name]; has {
			t.Paused = cmp.Or(t.Paused, troubleOf(known))
			tables[t.Name] = t
		}
	}
	own.UsedBytes += own.Backlog.Bytes
	own.Tables = slices.SortedFunc(maps.Values(tables), func(a, b sluice.SpoolTable) int { return cmp.Compare(a.Name, b.Name) })
	stats.Spool = own
	return stats
}

// troubleOf returns why the client cannot deliver some of a table's records, if it cannot.
func troubleOf(t sluice.TableStats) string {
	for _, b := range t.Buckets {
		if len(b.Holds) > 0 && b.LastError != "" {
			return b.LastError
		}
	}
	return t.LastError
}

func plus(b sluice.Backlog, a amount, oldest time.Time) sluice.Backlog {
	return sluice.Backlog{Records: b.Records + int(a.records), Bytes: b.Bytes + a.bytes, Oldest: max(b.Oldest, time.Since(oldest))}
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// noteDamage keeps the first error that is about damage, which lasts until the directory is repaired.
func (s *Spool) noteDamage(err error) {
	if !errors.Is(err, ErrDamaged) {
		return
	}
	s.mu.Lock()
	first := s.damage == nil
	if first {
		s.damage = err
		close(s.damageFound)
	}
	s.mu.Unlock()
	if first {
		s.logger.Error("the spool is damaged, and takes no more records", "error", err)
	}
}

func (s *Spool) damaged() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damage
}

// usedBytes returns what the backlog and the refusals count for.
func (s *Spool) usedBytes() int64 {
	s.mu.Lock()
	queues, used := slices.Collect(maps.Keys(s.queues)), s.refused.bytes
	s.mu.Unlock()
	for _, q := range queues {
		q.mu.Lock()
		used += q.durable.bytes
		q.mu.Unlock()
	}
	return used
}

// isSending reports whether any of a table's records are in the queue of their bucket.
func (s *Spool) isSending(table string) bool {
	s.mu.Lock()
	queues := slices.Collect(maps.Keys(s.queues))
	s.mu.Unlock()
	return slices.ContainsFunc(queues, func(q *queue) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		h := &q.durable
		return h.records > 0 && h.place.Located && !h.sorting && h.place.Table == table
	})
}
