package mono

import "container/heap"

// A Timer is the place of its owner in a Heap.
type Timer[T any] struct {
	Owner T
	at    Time
	// position is the timer's index in the heap plus one, or 0 if it is not in the heap.
	position int
}

// A Heap orders timers by their time, so that one real timer can serve them all. The zero value is empty.
type Heap[T any] struct{ timers timers[T] }

// Next returns the earliest time, or Never.
func (h *Heap[T]) Next() Time {
	if len(h.timers) == 0 {
		return Never
	}
	return h.timers[0].at
}

// Pop removes the earliest timer and returns its owner.
func (h *Heap[T]) Pop() T { return heap.Pop(&h.timers).(*Timer[T]).Owner }

// Set adds or moves a timer. The time Never removes it.
func (h *Heap[T]) Set(t *Timer[T], at Time) {
	changed := t.at != at
	t.at = at
	switch {
	case t.position == 0 && at != Never:
		heap.Push(&h.timers, t)
	case t.position != 0 && at == Never:
		heap.Remove(&h.timers, t.position-1)
	case t.position != 0 && changed:
		heap.Fix(&h.timers, t.position-1)
	}
}

type timers[T any] []*Timer[T]

func (h timers[T]) Len() int           { return len(h) }
func (h timers[T]) Less(i, j int) bool { return h[i].at < h[j].at }

func (h timers[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *timers[T]) Push(x any) {
	t := x.(*Timer[T])
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *timers[T]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.position = nil, (*h)[:last], 0
	return t
}
