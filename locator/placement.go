package locator

import "github.com/sluice/sluice/internal/driver"

// A Placement is the node that a bucket is believed to be on. Its methods
// return what to believe after some news. No timeout, throttle or error is
// such news, which is why a slow cluster cannot empty the cache.
type Placement struct {
	// Node is zero after an eviction, or while the bucket has no leader.
	Node    driver.Node
	Version int64
}

// Known reports whether there is a node to send to.
func (p Placement) Known() bool { return p.Node != driver.Node{} }

// Refreshed takes in the answer to a lookup. An answer never evicts a placement,
// and does not replace a newer one, but after an eviction any answer is accepted.
func (p Placement) Refreshed(found Placement) Placement {
	switch {
	case !found.Known():
		return p
	case !p.Known() || found.Version >= p.Version:
		return found
	case found.Node.ID == p.Node.ID:
		return Placement{found.Node, p.Version} // The node's address may have changed.
	default:
		return p
	}
}

// Denied takes in evidence that the bucket is not where a request went.
// A late error cannot wipe out a newer placement.
func (p Placement) Denied(used Placement) Placement {
	if p.Node == used.Node && p.Version <= used.Version {
		return Placement{Version: p.Version}
	}
	return p
}

// Hinted takes in a denial that names another node. Hints can form a loop,
// so one that is older than the placement counts as a bare denial.
func (p Placement) Hinted(used, hint Placement) Placement {
	if hint.Known() && hint.Node != used.Node && hint.Version >= p.Version {
		return hint
	}
	return p.Denied(used)
}
