package transport

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/throttle"
)

// mutes holds the throttle times that nodes have announced, for connections and lookups alike.
// They are kept by node ID, apart from any connection, so that dialling again gets round none.
type mutes struct {
	config *Config
	mu     sync.Mutex
	until  map[string]mono.Time
}

// Mute implements driver.Mutes.
func (m *mutes) Mute(nodeID string, wait time.Duration) {
	if wait <= 0 {
		return
	}
	wait = min(wait, throttle.MaxWait)
	now := m.config.Clock.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.until, func(_ string, until mono.Time) bool { return until <= now })
	if m.until == nil {
		m.until = map[string]mono.Time{}
	}
	if before := max(m.until[nodeID], now); now.Add(wait) > before {
		m.until[nodeID] = now.Add(wait)
		m.config.Counters.Throttled.Add(int64(now.Add(wait).Sub(before)))
	}
	m.config.Dispatcher.Send(msg.Throttled{NodeID: nodeID, Wait: wait, Until: m.until[nodeID]})
}

// Left implements driver.Mutes.
func (m *mutes) Left(nodeID string) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if until, muted := m.until[nodeID]; muted {
		return max(until.Sub(m.config.Clock.Now()), 0)
	}
	return 0
}
