package mono

import "container/heap"

// A Timer is the place of its owner in a Heap.
type Timer[T any] struct {
	Owner T
	// position is the timer's index in the heap plus one, or 0 if it is not in the heap.
	position int
}

// A Heap orders timers by their time, so that one real timer can serve them all. The zero value is empty.
type Heap[T any] struct{ slots slots[T] }

// Next returns the earliest time, or Never.
func (h *Heap[T]) Next() Time {
	if len(h.slots) == 0 {
		return Never
	}
	return h.slots[0].at
}

// Pop removes the earliest timer and returns its owner.
func (h *Heap[T]) Pop() T { return heap.Pop(&h.slots).(*Timer[T]).Owner }

// Set adds or moves a timer. The time Never removes it.
func (h *Heap[T]) Set(t *Timer[T], at Time) {
	if t.position == 0 && at != Never {
		heap.Push(&h.slots, t)
	}
	switch {
	case t.position == 0:
	case at == Never:
		heap.Remove(&h.slots, t.position-1)
	case at != h.slots[t.position-1].at:
		h.slots[t.position-1].at = at
		heap.Fix(&h.slots, t.position-1)
	}
}

// A slot keeps the time beside the timer, so that comparing two costs no cache miss.
type slot[T any] struct {
	at    Time
	timer *Timer[T]
}

type slots[T any] []slot[T]

func (h slots[T]) Len() int           { return len(h) }
func (h slots[T]) Less(i, j int) bool { return h[i].at < h[j].at }

func (h slots[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer.position, h[j].timer.position = i+1, j+1
}

// Push adds a timer at the time Never, which leaves it last.
func (h *slots[T]) Push(x any) {
	t := x.(*Timer[T])
	*h = append(*h, slot[T]{Never, t})
	t.position = len(*h)
}

func (h *slots[T]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last].timer
	(*h)[last], *h, t.position = slot[T]{}, (*h)[:last], 0
	return t
}
