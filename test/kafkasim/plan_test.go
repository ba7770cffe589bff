package kafkasim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/drivers/kafka"
)

var topics = []string{"orders", "clicks"}

// A plan is what stays the same throughout a run.
type plan struct {
	setup
	// faults are a few kinds only, since with all of them at once hardly a record would get far.
	faults  []fault
	effects effect
}

type setup struct {
	release                 string
	brokerCount, partitions int
	// maxMessageBytes is the topics' limit on a batch. The brokers hang up on a request over hangUpOver.
	maxMessageBytes, hangUpOver int

	compression                             kafka.Compression
	maxRequestBytes                         int
	linger, requestTimeout, deliveryTimeout time.Duration

	// badRecords says that some records are invalid or too large.
	badRecords bool
}

func drawPlan(random *rand.Rand) plan {
	p := plan{setup: setup{
		release:         pick(random, "2.1", "2.7", "3.9", "3.9", "4.1", "4.1"),
		brokerCount:     pick(random, 1, 2, 3, 3),
		partitions:      pick(random, 1, 2, 6, 24),
		maxMessageBytes: pick(random, 8<<10, 1<<20, 4<<20),
		hangUpOver:      pick(random, 1<<20, 100<<20),
		compression:     pick(random, kafka.Uncompressed, kafka.Uncompressed, kafka.Snappy),
		maxRequestBytes: pick(random, 0, 0, 4<<10, 1<<20),
		linger:          pick(random, 0, 5*time.Millisecond, 200*time.Millisecond),
		requestTimeout:  pick(random, 500*time.Millisecond, 3*time.Second, 30*time.Second),
		deliveryTimeout: pick(random, 2*time.Second, ample, ample, ample),
		badRecords:      random.IntN(4) == 0,
	}}
	for wanted := 1 + random.IntN(5); len(p.faults) < wanted; {
		f := pick(random, faults...)
		with := p.effects | f.effects
		// No client can keep a broker from storing a delayed repeat after it has forgotten the producer.
		if with.has(forgets) && with.has(delays) || with.has(needsPeers) && p.brokerCount == 1 {
			continue
		}
		p.faults, p.effects = append(p.faults, f), with
	}
	return p
}

// seeds leaves out the address that the foreign cluster takes, if the others may fall silent meanwhile.
// A client whose seeds lead only to another cluster is right to follow them.
func (r *run) seeds() []string {
	addrs := r.home.ListenAddrs()
	if r.effects.has(strays) && r.effects.has(silences|delays) {
		return slices.Delete(addrs, len(addrs)-1, len(addrs))
	}
	return addrs
}
