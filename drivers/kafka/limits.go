package kafka

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/driver"
)

const (
	// rememberedBatches is how many batches of a producer a partition can recognise as duplicates.
	rememberedBatches = 5
	requestBytes      = 4 << 20
	topicsPerLookup   = 128
)

func (c *cluster) CheckRepeat(context.Context, driver.Node, driver.Repeat) error { return nil }

func (c *cluster) Limits() driver.Limits {
	return driver.Limits{
		Requests:     rememberedBatches,
		RequestBytes: requestBytes,
		Lookups:      1,
		Queries:      topicsPerLookup,
		MissingFor:   3 * time.Second, // brokers hear of a new topic one by one
	}
}
