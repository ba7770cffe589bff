package transact

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/msg"
)

// This file decides when a transaction has waited long enough for its buckets. It keeps all other calls and all readers waiting.

const (
	// briefHold is the longest hold that a transaction sits out. An abort costs more than so short a wait.
	briefHold = 250 * time.Millisecond
	// minPatience is the least time for which a transaction waits for a bucket that is silent or has no node.
	minPatience = 500 * time.Millisecond
)

// checkBuckets aborts the transaction if one of its buckets is not about to take its records.
func (c *Coordinator) checkBuckets() {
	t := c.open
	t.checkAt = c.now.Add(checkInterval)
	var troubled, stalled []msg.Destination
	for _, bucket := range t.buckets {
		h, patience := c.Health(bucket), time.Duration(0)
		switch {
		case h.HeldUntil > c.now.Add(briefHold), h.QuotaUntil > c.now.Add(briefHold) && t.othersWaitFor(bucket):
		case h.Silent && h.QuotaUntil <= c.now:
			patience = max(c.patience[h.Location.Node], minPatience)
		case h.Location.Node == nil || h.HeldUntil > c.now:
			patience = minPatience
		default:
			continue
		}
		if troubled = append(troubled, bucket); t.troubledAt == 0 {
			t.troubledAt = c.now
		}
		if c.now >= t.troubledAt.Add(patience) {
			stalled = append(stalled, bucket)
		}
	}
	if len(troubled) == 0 {
		t.troubledAt = 0
	}
	if len(stalled) == 0 {
		return
	}
	for _, bucket := range stalled {
		if h := c.Health(bucket); h.Silent { // A node that is only slow must get enough time in the end.
			c.patience[h.Location.Node] = 2 * c.now.Sub(t.troubledAt)
		}
		c.blame(bucket)
	}
	c.abort()
}

// othersWaitFor reports whether the bucket has records still to send, and the transaction more than one call.
// A lone call sits out a quota, because sending its records again would only earn the same one.
func (t *transaction) othersWaitFor(bucket msg.Destination) bool {
	return len(t.calls) > 1 && slices.ContainsFunc(t.calls, func(cl *call) bool {
		return !cl.resolved && !cl.Sent() && slices.ContainsFunc(cl.routes, func(r msg.CallRoute) bool { return r.Destination == bucket })
	})
}

// learnPace notes how long the nodes of the open transaction have needed to store it.
func (c *Coordinator) learnPace() {
	took := c.now.Sub(c.open.began)
	for i := 0; i < len(c.open.buckets) && (took > minPatience || len(c.patience) > 0); i++ {
		if node := c.Health(c.open.buckets[i]).Location.Node; took > minPatience {
			c.patience[node] = 2 * took
		} else {
			delete(c.patience, node)
		}
	}
}
