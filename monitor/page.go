package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

// These keep the page small, however large the cluster.
const (
	maxRows  = 100
	maxHolds = 4
)

// A page is what page.html shows.
type page struct {
	sluice.Stats
	Now   time.Time
	Nonce string
	// Held sums up the holds of all buckets, listed or not.
	Held holdsByReason
	// Unplaced counts the records that wait for a lookup, Silent the nodes that are slow to answer, and Unreachable those that do not.
	Unplaced, Silent, Unreachable int
	Charts                        []chart

	WorstNodes  listing[sluice.NodeStats]
	WorstTables listing[sluice.TableStats]
	Buckets     listing[bucketRow]
	SpoolTables listing[sluice.SpoolTable]
}

type bucketRow struct {
	Table string
	*sluice.BucketStats
}

type listing[Row any] struct {
	Rows    []Row
	Omitted int
}

func newPage(s sluice.Stats, now time.Time) page {
	p := page{Stats: s, Now: now.UTC(), Held: holdsByReason{}}
	var buckets []bucketRow
	heldTables := map[string]bool{}
	for _, n := range s.Nodes {
		p.Silent += oneIf(n.Silent)
		p.Unreachable += oneIf(n.Unreachable)
	}
	for _, t := range s.Tables {
		p.Unplaced += t.Unlocated
		for i, b := range t.Buckets {
			p.Held.add(b.Holds)
			heldTables[t.Name] = heldTables[t.Name] || len(b.Holds) > 0
			buckets = append(buckets, bucketRow{t.Name, &t.Buckets[i]})
		}
	}
	p.Buckets = worst(buckets, func(b bucketRow) (bool, time.Duration) { return len(b.Holds) > 0, b.Backlog.Oldest })
	p.WorstNodes = worst(s.Nodes, func(n sluice.NodeStats) (bool, time.Duration) {
		return len(n.Holds) > 0 || n.Silent || n.Unreachable, n.Backlog.Oldest
	})
	p.WorstTables = worst(s.Tables, func(t sluice.TableStats) (bool, time.Duration) {
		return heldTables[t.Name] || t.LastError != "", t.Backlog.Oldest
	})
	if s.Spool != nil {
		p.SpoolTables = worst(s.Spool.Tables, func(t sluice.SpoolTable) (bool, time.Duration) { return t.Paused != "", t.Backlog.Oldest })
	}
	return p
}

// worst puts the rows in trouble first, and then goes by the age of the oldest
// record. Whole seconds keep healthy rows from changing places at each refresh.
func worst[Row any](rows []Row, state func(Row) (troubled bool, oldest time.Duration)) listing[Row] {
	rank := func(row Row) time.Duration {
		troubled, oldest := state(row)
		if troubled {
			return 1<<62 + oldest/time.Second
		}
		return oldest / time.Second
	}
	sorted := slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int { return cmp.Compare(rank(b), rank(a)) })
	shown := min(len(sorted), maxRows)
	return listing[Row]{sorted[:shown], len(sorted) - shown}
}

func longestHolds(holds []sluice.Hold) listing[sluice.Hold] {
	sorted := slices.SortedStableFunc(slices.Values(holds), func(a, b sluice.Hold) int { return cmp.Compare(b.Left, a.Left) })
	shown := min(len(sorted), maxHolds)
	return listing[sluice.Hold]{sorted[:shown], len(sorted) - shown}
}

// Clock returns the time of day that is d from now.
func (p page) Clock(d time.Duration) string { return p.Now.Add(d).Format(time.TimeOnly) }

// Amplification returns the bytes sent for each byte applied.
func (p page) Amplification() string {
	if p.AppliedBytes == 0 {
		return "–"
	}
	return fmt.Sprintf("%.2f", float64(p.SentBytes)/float64(p.AppliedBytes))
}

// Compression returns the size of the batches sent, as a share of their size before compression.
func (p page) Compression() string {
	if p.UncompressedBytes == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(p.CompressedBytes)/float64(p.UncompressedBytes))
}

func size(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	case bytes < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	default:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
}

func span(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(100 * time.Millisecond)
}
