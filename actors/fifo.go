package actors

// A fifo is a queue that reuses its memory. The zero value is empty.
type fifo[T any] struct {
	items []T
	first int
}

func (q *fifo[T]) len() int { return len(q.items) - q.first }

func (q *fifo[T]) push(item T) { q.items = append(q.items, item) }

func (q *fifo[T]) pop() T {
	var none T
	item := q.items[q.first]
	q.items[q.first] = none
	if q.first++; q.first*2 >= len(q.items) {
		left := copy(q.items, q.items[q.first:])
		clear(q.items[q.first:])
		q.items, q.first = q.items[:left], 0
	}
	return item
}
