package actors

import (
	"sync/atomic"

	"github.com/sluice/sluice/batching"
)

// stalls keeps answers from piling up. A get is charged for its key, but its
// answer can be any size, so gets are set aside while their caller is behind.
type stalls struct {
	// answerBytes is the size of all answers that wait for a callback.
	answerBytes atomic.Int64
	buckets     set[*bucket]
	resumes     atomic.Int64
}

// resume has the buckets look at their stalled gets again.
func (s *stalls) resume() {
	s.resumes.Add(1)
	for b := range s.buckets.take() {
		b.send(resume)
	}
}

// callerShare is the memory that one stream, or all callbacks' answers, may hold.
func (e *Engine) callerShare() int64 { return e.settings.MemoryLimit / 4 }

// stalled reports whether a get should wait for its caller to catch up.
func (b *bucket) stalled(e *batching.Entry) bool {
	if c := callOf(e); c != nil {
		return c.outbox != nil && c.outbox.stalls(e.Ticket)
	}
	return b.courier.answerBytes.Load() > 0 && b.engine.stalls.answerBytes.Load() > b.engine.callerShare()
}

// forsaken reports whether a get is stalled by a stream that nobody seems to read, which Close does not wait for.
func (b *bucket) forsaken(e *batching.Entry) bool {
	c := callOf(e)
	return c != nil && b.stalled(e) && c.outbox.unreadFor(b.now) >= callbackPatience
}

// awaitRoomForAnswers arranges for a resume if gets were set aside since the given count of resumes.
func (b *bucket) awaitRoomForAnswers(resumes int64) {
	if s := &b.engine.stalls; b.queue.Stalled() {
		if s.buckets.add(b); s.resumes.Load() != resumes {
			s.resume()
		}
	}
}
