package actors

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// runners are the goroutines that run callbacks. They live while there are any.
//
// A runner that leaves couriers waiting first makes sure that another is on its
// way. So a slow callback holds up only its own bucket, and yet quick ones
// cost no goroutine per batch.
type runners struct {
	engine *Engine
	all    set[*runner]

	mu      sync.Mutex
	waiting fifo[*courier]
	// coming is the runner, if any, that has been started and has yet to look for a courier.
	coming *runner
}

// A runner works through the parcels of one courier after another.
type runner struct {
	crew    *runners
	courier *courier
	parcel  parcel
	next    int
	// started counts callbacks during Close, which must tell a stuck one from many slow ones.
	started atomic.Int64
}

// employ has a runner empty the courier.
func (rs *runners) employ(c *courier) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.waiting.push(c)
	rs.reinforce()
}

func (rs *runners) reinforce() {
	if rs.coming == nil && rs.waiting.len() > 0 {
		rs.coming = &runner{crew: rs}
		rs.all.add(rs.coming)
		go rs.coming.run()
	}
}

// takeCourier reports whether there was one. If not, the runner is done.
func (r *runner) takeCourier() bool {
	rs := r.crew
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.coming == r {
		rs.coming = nil
	}
	if rs.waiting.len() == 0 {
		rs.all.remove(r)
		return false
	}
	r.courier = rs.waiting.pop()
	rs.reinforce()
	return true
}

func (r *runner) run() {
	finished := false
	defer func() {
		if !finished { // a callback panicked or called runtime.Goexit
			r.crew.engine.reportPanic(fmt.Errorf("a callback did not return: %v", recover()))
			go r.run()
		}
	}()
	for r.parcel.batch != nil || r.takeParcel() {
		r.callBack()
		r.courier.settle(&r.parcel)
		r.parcel, r.next = parcel{}, 0
	}
	finished = true
}

func (r *runner) takeParcel() bool {
	for r.courier == nil || !r.courier.next(&r.parcel) {
		if !r.takeCourier() {
			return false
		}
	}
	return true
}

func (r *runner) callBack() {
	result := r.parcel.first
	for e, entries := r.crew.engine, r.parcel.batch.Entries; r.next < len(entries); {
		i := r.next
		r.next++
		if done, ok := entries[i].Caller.(callback); ok {
			if e.isClosing() {
				r.started.Add(1)
			}
			r.parcel.advance(i, &result)
			done(result)
		}
	}
}
