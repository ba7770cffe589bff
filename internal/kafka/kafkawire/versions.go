package kafkawire

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrUnsupported is matched by errors for a broker with which no version is shared.
var ErrUnsupported = errors.New("unsupported broker")

type versionRange struct{ lowest, highest int16 }

// spoken are the versions that callers are written for. The lowest of Produce is Kafka 2.1's, at
// which a throttled client does the waiting itself. The other requests go further
// back, because Azure Event Hubs pairs that Produce with the requests of Kafka 1.0.
var spoken = map[kmsg.Key]versionRange{
	kmsg.Produce:           {7, 13},
	kmsg.Metadata:          {5, 13},
	kmsg.InitProducerID:    {0, 5},
	kmsg.DescribeProducers: {0, 0},
	kmsg.CreateTopics:      {2, 7},
	kmsg.ListOffsets:       {2, 7},
	kmsg.Fetch:             {6, 12}, // later ones name topics by id

	kmsg.ApiVersions:          {3, 3}, // the first that has the cluster's features
	kmsg.FindCoordinator:      {2, 3}, // later ones ask about several keys
	kmsg.AddPartitionsToTxn:   {3, 3}, // later ones are for brokers
	kmsg.AddOffsetsToTxn:      {3, 4},
	kmsg.TxnOffsetCommit:      {3, 5},
	kmsg.EndTxn:               {3, 5},
	kmsg.DescribeTransactions: {0, 0},

	kmsg.SASLHandshake:    {1, 1},
	kmsg.SASLAuthenticate: {0, 2},
}

// Every supported broker takes this version of ApiVersions, so one round is enough.
const negotiationVersion = 2

func (c *Conn) negotiate(ctx context.Context) error {
	req := kmsg.NewPtrApiVersionsRequest()
	req.Version = negotiationVersion
	body, err := c.exchange(ctx, req)
	if err != nil {
		return err
	}
	// A refusal comes in the layout of version 0, so the code is read first.
	code := kbin.Reader{Src: body}
	if err := kerr.ErrorForCode(code.Int16()); errors.Is(err, kerr.UnsupportedVersion) {
		return fmt.Errorf("%w: it is older than Kafka 2.1", ErrUnsupported)
	} else if err != nil {
		return fmt.Errorf("ApiVersions: %w", err)
	}
	resp := kmsg.ApiVersionsResponse{Version: negotiationVersion}
	if err := c.decode(&resp, body); err != nil {
		return err
	}

	c.offered = make(map[kmsg.Key]versionRange, len(spoken))
	for _, api := range resp.ApiKeys {
		c.offered[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	_, err = c.Version(kmsg.Produce)
	return err
}

// Offers reports whether the broker knows the given version of a request, or a later one.
func (c *Conn) Offers(key kmsg.Key, version int16) bool {
	theirs, ok := c.offered[key]
	return ok && theirs.highest >= version
}

// Version returns the highest version of a request that both ends speak.
func (c *Conn) Version(key kmsg.Key) (int16, error) {
	ours := spoken[key]
	theirs, ok := c.offered[key]
	switch {
	case !ok:
		return 0, fmt.Errorf("%w: it does not take %s requests", ErrUnsupported, key.Name())
	case theirs.highest < ours.lowest:
		return 0, fmt.Errorf("%w: it is older than Kafka 2.1 (%s up to v%d, not v%d)",
			ErrUnsupported, key.Name(), theirs.highest, ours.lowest)
	case theirs.lowest > ours.highest:
		return 0, fmt.Errorf("%w: it is too new (%s from v%d, not v%d)",
			ErrUnsupported, key.Name(), theirs.lowest, ours.highest)
	}
	return min(ours.highest, theirs.highest), nil
}
