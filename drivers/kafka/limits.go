package kafka

import (
	"errors"
	"time"

	"github.com/sluice/sluice/internal/driver"
)

const (
	// rememberedBatches is how many batches of a producer a partition can recognise as duplicates.
	rememberedBatches = 5
	requestBytes      = 4 << 20
	topicsPerLookup   = 128

	// smallestRequest and largestRequest are the range of Config.MaxRequestBytes.
	// The largest is the default socket.request.max.bytes, above which a broker hangs up.
	smallestRequest = 1 << 10
	largestRequest  = 100 << 20
	// requestOverhead is the most that a Produce request of one batch takes besides its records, the client's ids and the topic's name.
	requestOverhead = 64 + batchHeaderBytes
	// lookupBytesPerTopic is enough for a Metadata or CreateTopics request with the longest client id and topic name.
	lookupBytesPerTopic = 600
)

func (c *cluster) Limits() driver.Limits {
	bound := c.config.maxRequestBytes()
	limits := driver.Limits{
		System:   "kafka",
		Requests: rememberedBatches,
		// The engine counts only records. An eighth is left for headers, so that a conn rarely has to divide a request.
		RequestBytes: min(requestBytes, bound-bound/8),
		Lookups:      1,
		Queries:      min(topicsPerLookup, bound/lookupBytesPerTopic),
		MissingFor:   3 * time.Second, // brokers hear of a new topic one by one
	}
	if c.transactor != nil {
		limits.Transactor = c.transactor
	} else {
		limits.NotAtomic = errors.New("on Kafka, Atomic() needs Config.TransactionalID")
	}
	return limits
}
