package actors

import (
	"container/heap"

	"github.com/sluice/sluice/internal/mono"
)

// A slot is what the dispatcher keeps about one bucket.
type slot struct {
	era    int
	wakeup wakeup
	alarm  alarmClock
	// draining says that the bucket owes an answer to a drain.
	draining bool
	// parked says that the bucket's account has been marked so.
	parked bool

	list       *slotList
	prev, next *slot
	due        bool
}

// A slotList is buckets in the order in which they get their turn.
type slotList struct {
	first, last *slot
	length, due int
}

func (l *slotList) push(s *slot)      { l.insert(s, l.last, nil) }
func (l *slotList) pushFront(s *slot) { l.insert(s, nil, l.first) }

func (l *slotList) insert(s, prev, next *slot) {
	s.list = l
	l.connect(prev, s)
	l.connect(s, next)
	l.length++
}

// connect makes two slots neighbours. A nil one is that end of the list.
func (l *slotList) connect(prev, next *slot) {
	if prev == nil {
		l.first = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.last = prev
	} else {
		next.prev = prev
	}
}

func (l *slotList) remove(s *slot) {
	s.setDue(false)
	l.connect(s.prev, s.next)
	s.list, s.prev, s.next = nil, nil, nil
	l.length--
}

func (s *slot) setDue(due bool) {
	if s.due {
		s.list.due--
	}
	if s.due = due; due {
		s.list.due++
	}
}

// An alarmClock is a place in the dispatcher's heap, for a slot or for a link.
type alarmClock struct {
	at mono.Time
	// position is the index in the heap plus one, or 0 outside it.
	position int
	slot     *slot
	link     *link
}

// alarms is a heap, earliest first.
type alarms []*alarmClock

func (h alarms) next() mono.Time {
	if len(h) == 0 {
		return mono.Never
	}
	return h[0].at
}

// set moves an alarm, or takes it out if the time is Never.
func (h *alarms) set(a *alarmClock, at mono.Time) {
	changed := a.at != at
	switch a.at = at; {
	case a.position == 0 && at != mono.Never:
		heap.Push(h, a)
	case a.position != 0 && at == mono.Never:
		heap.Remove(h, a.position-1)
	case a.position != 0 && changed:
		heap.Fix(h, a.position-1)
	}
}

func (h alarms) Len() int           { return len(h) }
func (h alarms) Less(i, j int) bool { return h[i].at < h[j].at }

func (h alarms) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *alarms) Push(x any) {
	a := x.(*alarmClock)
	*h = append(*h, a)
	a.position = len(*h)
}

func (h *alarms) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h, a.position = nil, (*h)[:last], 0
	return a
}
