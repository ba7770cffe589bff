// Package fifo is a first-in, first-out queue that reuses its memory.
package fifo

// keptItems is the most room that an empty queue keeps, so that a burst's memory is given back.
const keptItems = 1024

// A Queue holds items in their order of arrival. The zero value is empty.
type Queue[T any] struct {
	items []T
	first int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.first }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) { q.items = append(q.items, item) }

// Pop removes and returns the item at the front, which must exist.
func (q *Queue[T]) Pop() T {
	var none T
	item := q.items[q.first]
	q.items[q.first] = none
	q.first++
	switch {
	case q.Len() == 0 && cap(q.items) > keptItems:
		*q = Queue[T]{}
	case q.first*2 >= len(q.items):
		left := copy(q.items, q.items[q.first:])
		clear(q.items[q.first:])
		q.items, q.first = q.items[:left], 0
	}
	return item
}
