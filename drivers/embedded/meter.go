package embedded

import (
	"slices"
	"time"
)

// A meter turns bytes into the time that they take at some rate. The zero meter has no limit.
type meter struct {
	bytesPerSecond int
	paidUntil      time.Time
}

func newMeter(bytesPerSecond int) meter {
	return meter{bytesPerSecond: max(bytesPerSecond, 0), paidUntil: time.Now()}
}

// charge returns how long the debt lasts after these bytes. Idle time earns credit, up to savings.
func (m *meter) charge(bytes int, savings time.Duration) time.Duration {
	if m.bytesPerSecond == 0 {
		return 0
	}
	now := time.Now()
	if floor := now.Add(-savings); m.paidUntil.Before(floor) {
		m.paidUntil = floor
	}
	m.paidUntil = m.paidUntil.Add(time.Duration(bytes) * time.Second / time.Duration(m.bytesPerSecond))
	return max(m.paidUntil.Sub(now), 0)
}

// A throttleHistory is the latest throttle times that a node announced. The
// past matters because a request sent during one is read only after it.
type throttleHistory []period

type period struct{ from, until time.Time }

func (h *throttleHistory) add(p period) {
	const kept = 64
	*h = append((*h)[max(len(*h)-kept, 0):], p)
}

func (h throttleHistory) covers(t time.Time) bool {
	return slices.ContainsFunc(h, func(p period) bool { return t.After(p.from) && t.Before(p.until) })
}
