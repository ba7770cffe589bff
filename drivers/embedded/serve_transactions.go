package embedded

import (
	"math"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
)

// An owner is what the coordinator knows of one transactional id. Each request
// but Begin gives it a new identity, which shuts out all that is still on its way under the old one.
type owner struct {
	identity driver.Identity
	// previous is the identity that the request endedBy gave up, so that a repeat of that request is recognised.
	previous driver.Identity
	endedBy  wire.Kind
	open     *transaction
}

// A transaction keeps its batches out of their buckets' logs until it is committed.
type transaction struct {
	expires time.Time
	buckets map[*Bucket]bool
	chunks  []chunk
	offsets []wire.Offset
}

// OpenTransactions returns how many transactions have begun and not yet ended. On Kafka each would keep readers waiting.
func (c *Cluster) OpenTransactions() (open int) {
	c.locked(func() {
		for _, o := range c.owners {
			if c.expire(o); o.open != nil {
				open++
			}
		}
	})
	return open
}

// answerControl answers a request to the transaction coordinator.
func (s *session) answerControl(kind wire.Kind) error {
	request := s.in.Control()
	if err := s.in.End(); err != nil {
		return err
	}
	x := exchange{session: s, kind: kind, event: s.event(EventInit + EventKind(kind-wire.Init))}
	return x.respond(0, func(throttle driver.Throttle) {
		c, reply := s.node.cluster, wire.ControlReply{Status: wire.QueueFull}
		if !s.node.faults.queueFull {
			reply = c.coordinate(kind, request)
		}
		s.out.Members(c.members(s.node))
		s.out.ResponseHead(wire.ResponseHead{Throttle: throttle})
		s.out.ControlReply(reply)
		x.event.Parts = []Part{{Epoch: request.Identity.Epoch, Answer: reply.Status.String(), Rejected: reply.Status != wire.OK}}
		x.lose(&s.node.faults.answersToLose)
		s.count(&x.event, Counters{})
	})
}

func (c *Cluster) coordinate(kind wire.Kind, request wire.Control) (reply wire.ControlReply) {
	o := c.owners[request.TransactionalID]
	if o == nil {
		o = new(owner)
		c.owners[request.TransactionalID] = o
	}
	c.expire(o)
	switch id := request.Identity; {
	case !id.Valid && kind == wire.Init:
		c.renew(o)
	case id.Valid && id == o.previous && kind == o.endedBy: // The answer to the first attempt was lost.
	case !id.Valid || id != o.identity:
		return wire.ControlReply{Status: wire.Fenced}
	case kind == wire.Begin:
		reply = c.begin(o, request)
	default:
		if kind == wire.Commit && o.open != nil {
			c.commit(o.open)
		}
		c.renew(o)
		o.previous, o.endedBy = id, kind
	}
	reply.Identity = o.identity
	return reply
}

func (c *Cluster) begin(o *owner, request wire.Control) (reply wire.ControlReply) {
	if o.open == nil {
		o.open = &transaction{expires: time.Now().Add(request.Timeout), buckets: map[*Bucket]bool{}}
	}
	reply.Buckets, reply.Offsets = make([]wire.Status, len(request.Buckets)), make([]wire.Status, len(request.Offsets))
	for i, id := range request.Buckets {
		if b := c.buckets[id]; b != nil {
			o.open.buckets[b] = true
		} else {
			reply.Buckets[i] = wire.NotHere
		}
	}
	for i, offset := range request.Offsets {
		if c.isStale(offset) {
			reply.Offsets[i] = wire.StaleGeneration
		} else {
			o.open.offsets = append(o.open.offsets, offset)
		}
	}
	return reply
}

func (c *Cluster) commit(t *transaction) {
	for _, stored := range t.chunks {
		stored.bucket.log = append(stored.bucket.log, stored)
	}
	for _, offset := range t.offsets {
		c.offsets[offset.Position] = offset.Next
	}
}

// renew drops the owner's open transaction, and fences whoever has its identity.
func (c *Cluster) renew(o *owner) {
	o.open, o.previous = nil, driver.Identity{}
	if o.identity.Valid && o.identity.Epoch < math.MaxInt16 {
		o.identity.Epoch++
		return
	}
	o.identity = driver.Identity{ID: c.newID(), Valid: true}
	c.ownerOf[o.identity.ID] = o
}

// expire aborts a transaction that has outlived its timeout. As on Kafka, that fences its client.
func (c *Cluster) expire(o *owner) {
	if o.open != nil && time.Now().After(o.open.expires) {
		c.renew(o)
	}
}

// logFor returns where a producer's batches for the bucket go, or nil if they need a transaction and have none.
func (c *Cluster) logFor(id driver.Identity, b *Bucket) *[]chunk {
	o := c.ownerOf[id.ID]
	if o == nil {
		return &b.log
	}
	if c.expire(o); id != o.identity || o.open == nil || !o.open.buckets[b] {
		return nil
	}
	return &o.open.chunks
}
