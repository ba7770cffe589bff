package throttle

import "time"

const (
	minWindowBytes   = 16 << 10
	firstWindowBytes = 256 << 10
	maxWindowBytes   = 64 << 20
	// longPenalty is the throttle time above which requests are made smaller,
	// so that one of them cannot earn a penalty that outlasts every deadline.
	longPenalty = 5 * time.Second
)

// A Window bounds the requests and the bytes in flight to one node. It grows
// while answers are quick, and shrinks well before they would time out.
type Window struct {
	maxRequests int
	timeout     time.Duration
	requests    int
	bytes       int
	// cautious says that the node has been overloaded, so the number of requests grows by one at a time.
	cautious bool
}

// NewWindow returns a window that starts with a single small request.
func NewWindow(maxRequests int, requestTimeout time.Duration) Window {
	return Window{maxRequests: maxRequests, timeout: requestTimeout, requests: 1, bytes: firstWindowBytes}
}

// Room returns how many bytes the next request may carry, given what is in flight.
func (w *Window) Room(requests, bytes int) int {
	room := w.bytes - bytes
	// Using the last bit of room would cut full batches into many small ones.
	if requests >= w.requests || requests > 0 && room < w.bytes/8 {
		return 0
	}
	return room
}

// Timeout returns how long to wait for the answer to a retry. One that is larger than the
// window is sealed, so it cannot be cut, and could otherwise time out on a slow link for ever.
func (w *Window) Timeout(bytes int) time.Duration {
	const maxStretch = 16
	return w.timeout * time.Duration(min(max(bytes/w.bytes, 1), maxStretch))
}

// Answered notes how long a successful request took, and the bytes that were in flight with it.
func (w *Window) Answered(latency time.Duration, bytes int) {
	switch {
	case latency > w.timeout/2:
		w.resize(w.bytes / 2)
	case latency < w.timeout/4 && bytes >= w.bytes/2:
		w.resize(w.bytes + w.bytes/2)
	}
	if w.cautious {
		w.requests = min(w.requests+1, w.maxRequests)
	} else {
		w.requests = w.maxRequests
	}
}

// Overloaded notes a full queue or a timeout, and the bytes that were in flight.
func (w *Window) Overloaded(bytes int) {
	w.cautious = true
	w.requests = max(w.requests/2, 1)
	w.resize(min(w.bytes, bytes) / 2)
}

// Throttled notes a quota's penalty. A muted node would only let pipelined
// requests wait in its socket, and then penalise each of them in turn.
func (w *Window) Throttled(penalty time.Duration) {
	w.cautious = true
	w.requests = 1
	if penalty > longPenalty {
		w.resize(w.bytes / 2)
	}
}

func (w *Window) resize(bytes int) { w.bytes = min(max(bytes, minWindowBytes), maxWindowBytes) }
