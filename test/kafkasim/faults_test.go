package kafkasim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/test/kafkatest"
)

// An effect is something about a fault that the plan or the audit must allow for.
type effect uint16

const (
	silences   effect = 1 << iota // a broker may not answer
	delays                        // a request may take effect long after it was sent
	fails                         // a good record may fail before its deadline
	hides                         // one broker denies that a topic exists
	forgets                       // the brokers forget producers whose batches have old timestamps
	strays                        // an address leads to the foreign cluster
	replaces                      // records may be routed again, to a new topic of the same name
	recreates                     // a write may reach a new topic of the same name unnoticed
	grows                         // keys change partition
	needsPeers                    // there must be several brokers
)

func (e effect) has(anyOf effect) bool { return e&anyOf != 0 }

// A fault starts some trouble, and returns what ends it, or nil. Both run under the run's lock.
type fault struct {
	name    string
	effects effect
	begin   func(scene) (end func())
}

func (f fault) String() string { return f.name }

// A scene is what one occurrence of a fault acts on.
type scene struct {
	*run
	broker *broker
	topic  string
	until  time.Time
	// roll is the source of this occurrence's choices. Use it under the run's lock.
	roll *rand.Rand
}

var faults = []fault{
	{"leaders move", 0, func(s scene) func() {
		s.moveLeaders(func(int32) bool { return s.roll.IntN(2) == 0 })
		return nil
	}},
	{"a broker dies", silences, func(s scene) func() { return s.replaceProcess(s.broker, nil) }},
	{"an address joins another cluster", strays | needsPeers, func(s scene) func() {
		return s.replaceProcess(s.lastBroker(), &process{s.foreign})
	}},
	{"the cluster is rebuilt", silences | fails | replaces, scene.rebuild},
	{"a topic is re-created", fails | replaces | recreates, scene.recreate},
	{"a topic grows", grows, scene.grow},

	{"a broker lags", delays, func(s scene) func() {
		before, after := upTo(s.roll, time.Second), upTo(s.roll, pick(s.roll, 20*time.Millisecond, time.Second))
		return s.add(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
			time.Sleep(before)
			defer time.Sleep(after)
			return next(call)
		})
	}},
	{"a broker freezes", delays, func(s scene) func() {
		return s.add(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
			time.Sleep(time.Until(s.until))
			return next(call)
		})
	}},
	{"a broker hangs up", silences, func(s scene) func() {
		return s.addAtTimes(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
			if s.oneIn(2) {
				next(call)
			}
			return nil
		})
	}},
	{"a broker loses answers and forgets producers", forgets | fails, scene.forget},

	{"a broker refuses batches", 0, func(s scene) func() {
		return s.refuse(kerr.NotEnoughReplicas, kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.KafkaStorageError,
			kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.RequestTimedOut, kerr.NetworkException)
	}},
	{"a broker refuses batches for good", fails, func(s scene) func() {
		return s.refuse(kerr.TopicAuthorizationFailed, kerr.MessageTooLarge, kerr.CorruptMessage, kerr.UnknownServerError, kerr.UnknownProducerID)
	}},
	{"a broker stores batches and reports errors", 0, func(s scene) func() {
		return s.disown(kerr.UnknownTopicOrPartition, kerr.KafkaStorageError, kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend)
	}},
	{"a leader steps down after storing batches", 0, func(s scene) func() { return s.disown(kerr.NotLeaderForPartition) }},
	{"a broker stores batches and fails", fails, func(s scene) func() { return s.disown(kerr.UnknownServerError) }},
	{"a broker leaves batches out of its answers", 0, func(s scene) func() {
		return s.addAtTimes(editing(func(resp *kmsg.ProduceResponse) { resp.Topics = nil }))
	}},
	{"a broker throttles", 0, func(s scene) func() {
		millis := s.roll.Int32N(1500)
		return s.addAtTimes(editing(func(resp *kmsg.ProduceResponse) { resp.ThrottleMillis = millis }))
	}},

	{"a broker's metadata is stale while leaders move", 0, scene.goStale},
	{"a broker names wrong leaders", 0, func(s scene) func() {
		leader := pick(s.roll, -1, 99, s.roll.Int32N(int32(s.brokerCount)))
		s.moveLeaders(func(int32) bool { return true })
		return s.add(editing(func(resp *kmsg.MetadataResponse) {
			for _, topic := range resp.Topics {
				for i := range topic.Partitions {
					p := &topic.Partitions[i]
					p.Leader, p.LeaderEpoch = leader, max(p.LeaderEpoch-1, 0)
				}
			}
		}))
	}},
	{"a broker denies its topics", hides | needsPeers, func(s scene) func() {
		s.broker = s.brokers[0]
		s.moveLeaders(func(int32) bool { return true })
		return s.add(editing(func(resp *kmsg.MetadataResponse) {
			for i := range resp.Topics {
				resp.Topics[i].ErrorCode, resp.Topics[i].Partitions = kerr.UnknownTopicOrPartition.Code, nil
			}
		}))
	}},
}

// schedule draws an occurrence of a fault, and returns the function that plays it.
func (r *run) schedule(f fault) func() {
	at, lasts := upTo(r.random, troubleFor), upTo(r.random, pick(r.random, 300*time.Millisecond, longestFault))
	s := scene{r, pick(r.random, r.brokers...), pick(r.random, topics...), r.start.Add(at + lasts), r.fork()}
	return func() {
		time.Sleep(time.Until(r.start.Add(at)))
		var end func()
		r.locked(func() {
			r.note("FAULT for %v (broker %d, %s): %v", lasts, s.broker.id, s.topic, f)
			end = f.begin(s)
		})
		if end != nil {
			time.Sleep(lasts)
			r.locked(end)
		}
	}
}

// moveLeaders gives a random leader to each partition whose present one is chosen.
func (s scene) moveLeaders(chosen func(leader int32) bool) {
	for _, topic := range topics {
		for _, p := range s.home.PartitionInfos(topic) {
			if chosen(p.Leader) {
				assert.NoError(s.t, s.home.MoveTopicPartition(topic, p.Partition, pick(s.roll, s.brokers...).id))
			}
		}
	}
}

// replaceProcess ends a broker's process, and brings the broker back at the end. Its partitions may or may not move.
func (s scene) replaceProcess(b *broker, with *process) func() {
	if b.process = with; s.roll.IntN(2) == 0 {
		s.moveLeaders(func(leader int32) bool { return leader == b.id })
	}
	return func() { b.process = &process{s.home} }
}

// rebuild puts a new cluster at the same addresses. It gives out the same producer ids again.
func (s scene) rebuild() func() {
	for _, topic := range topics {
		s.logs = append(s.logs, s.home.read(topic))
	}
	s.home = s.newCluster()
	start := func() {
		for _, b := range s.brokers {
			b.process = &process{s.home}
		}
	}
	if start(); s.roll.IntN(2) == 0 {
		return nil
	}
	for _, b := range s.brokers {
		b.process = nil
	}
	return start
}

func (s scene) recreate() func() {
	s.logs = append(s.logs, s.home.read(s.topic))
	partitions := len(s.home.PartitionInfos(s.topic))
	assert.NoError(s.t, s.home.DeleteTopic(s.topic))
	s.createTopic(s.home, s.topic)
	s.growTo(partitions)
	return nil
}

func (s scene) grow() func() {
	s.growTo(len(s.home.PartitionInfos(s.topic)) + 1)
	return nil
}

func (s scene) growTo(partitions int) {
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: int32(partitions)}}
	for _, b := range s.brokers { // one of them is the controller
		s.home.Handle(kafkatest.Call{Addr: b.addr, Request: req})
	}
	assert.Len(s.t, s.home.PartitionInfos(s.topic), partitions)
}

// add gives the scene's broker a quirk, and returns what takes it away.
func (s scene) add(q quirk) func() {
	s.broker.quirks = append(s.broker.quirks, &q)
	return func() {
		s.broker.quirks = slices.DeleteFunc(s.broker.quirks, func(other *quirk) bool { return other == &q })
	}
}

// addAtTimes is add for a quirk that acts on all requests or only on some.
func (s scene) addAtTimes(q quirk) func() {
	rarity := pick(s.roll, 1, 2, 6)
	return s.add(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
		if s.oneIn(rarity) {
			return q(call, next)
		}
		return next(call)
	})
}

// oneIn is for quirks, which run without the lock.
func (s scene) oneIn(n int) (hit bool) {
	s.locked(func() { hit = s.roll.IntN(n) == 0 })
	return hit
}

// editing returns a quirk that changes the answers of one kind.
func editing[Response kmsg.Response](edit func(Response)) quirk {
	return func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
		resp := next(call)
		if resp, ok := resp.(Response); ok {
			edit(resp)
		}
		return resp
	}
}

// refuse has the broker answer batches with an error, without storing them.
func (s scene) refuse(errs ...*kerr.Error) func() {
	code := pick(s.roll, errs...).Code
	return s.addAtTimes(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
		return refusing(call, next, func(_ kmsg.RecordBatch, answer *kafkatest.PartitionAnswer) {
			if !s.oneIn(4) {
				answer.ErrorCode = code
			}
		})
	})
}

// disown has the broker answer with one of the errors that can follow an append.
func (s scene) disown(errs ...*kerr.Error) func() {
	return s.addAtTimes(editing(func(resp *kmsg.ProduceResponse) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				if p := &topic.Partitions[i]; p.ErrorCode == 0 {
					p.ErrorCode = pick(s.roll, errs...).Code
				}
			}
		}
	}))
}

// forget expires producers right after a write whose answer is lost. It spares the moment between
// a broker's word that it knows a producer and the repeat that follows, which no client can protect.
func (s scene) forget() func() {
	return s.addAtTimes(func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response {
		resp := next(call)
		if call.Request.Key() != kmsg.Produce.Int16() {
			return resp
		}
		s.locked(func() {
			if time.Since(s.described) > 50*latency && s.roll.IntN(2) == 0 {
				s.note("producers expire")
				s.home.ExpireProducers()
			}
		})
		return nil
	})
}

// goStale has the broker go on describing the topics as they are now.
func (s scene) goStale() func() {
	req := kmsg.NewPtrMetadataRequest()
	req.Version = map[string]int16{"2.1": 7, "2.7": 9, "3.9": 12, "4.1": 12}[s.release]
	home, stale := s.home, s.home.Handle(kafkatest.Call{Addr: s.broker.addr, Request: req}).(*kmsg.MetadataResponse)
	s.moveLeaders(func(int32) bool { return true })
	return s.add(editing(func(resp *kmsg.MetadataResponse) {
		for i, topic := range resp.Topics {
			for _, old := range stale.Topics {
				if *old.Topic == *topic.Topic && *resp.ClusterID == home.id {
					old.Partitions = slices.Clone(old.Partitions) // other quirks may edit them
					resp.Topics[i] = old
				}
			}
		}
	}))
}
