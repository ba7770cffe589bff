package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/netio"
	"github.com/sluice/sluice/messages"
)

const (
	maxClientID, maxTransactionalID = 255, 255

	shortestTransaction = time.Second
	longestTransaction  = math.MaxInt32 * time.Millisecond
	// brokersLongestTransaction is the default of a broker's transaction.max.timeout.ms.
	brokersLongestTransaction = 15 * time.Minute
)

// Config says how to reach a cluster and how to write to it. Only Seeds is required.
type Config struct {
	_ struct{}
	// Seeds are the host:port addresses of some brokers. They are used at first,
	// and again whenever none of the brokers that the cluster named answers. Space around one is ignored.
	Seeds []string
	// ClientID names the client in the brokers' logs and quotas, in up to 255 bytes. The default is "sluice".
	ClientID string

	// TLS, if set, secures every connection. Without a ServerName, a broker's certificate
	// must name the host that was dialled. Certificates or GetClientCertificate make it mutual.
	TLS *tls.Config
	// SASL, if set, logs every connection in, and in again before a broker ends its session.
	// It is asked for credentials each time, concurrently, so they can rotate.
	// The packages under github.com/twmb/franz-go/pkg/sasl have PLAIN, SCRAM, OAUTHBEARER and Kerberos.
	SASL sasl.Mechanism
	// Dial, if set, replaces the standard dialer, to go through a proxy or to set socket
	// options. It gets host names unresolved, and TLS runs over what it returns.
	// It must return promptly when ctx ends.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)

	// Compression is applied to each batch that it makes smaller. The default is none.
	Compression Compression
	// Acks is who must have a record before it is Applied. The default is all in-sync replicas.
	Acks Acks
	// DisableIdempotence is for clusters that give this client no producer id. A batch whose answer
	// was lost may then be stored twice, and each partition has only one batch in flight.
	DisableIdempotence bool
	// MaxRequestBytes bounds the size of a request on the wire, for servers that hang up on large ones, such as
	// Azure Event Hubs. A record that does not fit before compression fails with ErrTooLarge and is not sent.
	// It is from 1 KiB to 100 MiB. The default is 100 MiB, as is that of a broker's socket.request.max.bytes.
	MaxRequestBytes int

	// TransactionalID, if set, makes every write part of a transaction, which sluice.Atomic and [Offset] need.
	// Opening a client fences all earlier ones with this id, and aborts what they left open. So give each
	// instance of a service its own id, and keep it across restarts. It has up to 255 bytes, and takes Kafka 3.6 or later.
	TransactionalID string
	// TransactionTimeout is how long the brokers let a transaction stay open, and so how long one that a dead
	// client has left blocks read_committed consumers. It is at least a second. The default is a minute
	// more than the delivery timeout, up to the 15 minutes that brokers allow by default.
	TransactionTimeout time.Duration

	// Partitioner, if set, chooses the partition of each record that names no Bucket, from 0 to
	// partitions-1. If it returns false, the record is placed as usual. It is called concurrently,
	// at times more than once for a record. It must be quick, must not call the client,
	// and may neither change nor keep r.
	Partitioner func(r *messages.Record, partitions int) (partition int, chosen bool)
	// CreateTopics, if set, has a write to a missing topic create it. By default the write fails.
	CreateTopics *TopicConfig
}

// TopicConfig describes the topics that a client creates.
type TopicConfig struct {
	_ struct{}
	// Partitions and Replicas default to the cluster's own, which takes Kafka 2.4 or later.
	Partitions, Replicas int
}

// Acks is who must have a record before the broker acknowledges it.
type Acks uint8

const (
	// AllReplicas is acks=all: every in-sync replica.
	AllReplicas Acks = iota
	// LeaderOnly is acks=1. An Applied record is lost if its leader fails before a replica has
	// copied it. Kafka has no idempotence in this mode, so it implies DisableIdempotence.
	LeaderOnly
)

func (a Acks) wire() int16 {
	if a == LeaderOnly {
		return 1
	}
	return -1
}

func (c *Config) idempotent() bool { return c.Acks == AllReplicas && !c.DisableIdempotence }

func (c *Config) transactional() bool { return c.TransactionalID != "" }

func (c *Config) transactionTimeout(delivery time.Duration) time.Duration {
	return cmp.Or(c.TransactionTimeout, min(delivery, brokersLongestTransaction-time.Minute)+time.Minute)
}

func (c *Config) maxRequestBytes() int { return cmp.Or(c.MaxRequestBytes, largestRequest) }

func (c *Config) dialer() kafkawire.Dialer {
	return kafkawire.Dialer{ClientID: cmp.Or(c.ClientID, kafkawire.DefaultClientID), Connect: c.Dial, TLS: c.TLS, SASL: c.SASL}
}

func (c *Config) check() error {
	switch create := c.CreateTopics; {
	case len(c.ClientID) > maxClientID:
		return fmt.Errorf("Config.ClientID has %d bytes, more than %d", len(c.ClientID), maxClientID)
	case c.Compression > Zstd:
		return fmt.Errorf("Config.Compression is %d, not Uncompressed, Gzip, Snappy, LZ4 or Zstd", c.Compression)
	case c.Acks > LeaderOnly:
		return fmt.Errorf("Config.Acks is %d, not AllReplicas or LeaderOnly", c.Acks)
	case c.maxRequestBytes() < smallestRequest || c.maxRequestBytes() > largestRequest:
		return fmt.Errorf("Config.MaxRequestBytes is %d, outside %d to %d", c.MaxRequestBytes, smallestRequest, largestRequest)
	case create != nil && (create.Partitions < 0 || create.Partitions > math.MaxInt32):
		return fmt.Errorf("Config.CreateTopics.Partitions is %d, outside 0 to %d", create.Partitions, math.MaxInt32)
	case create != nil && (create.Replicas < 0 || create.Replicas > math.MaxInt16):
		return fmt.Errorf("Config.CreateTopics.Replicas is %d, outside 0 to %d", create.Replicas, math.MaxInt16)
	}
	return cmp.Or(c.checkTransactions(), netio.CheckAddrs("Seeds", c.Seeds))
}

func (c *Config) checkTransactions() error {
	switch timeout := c.TransactionTimeout; {
	case len(c.TransactionalID) > maxTransactionalID:
		return fmt.Errorf("Config.TransactionalID has %d bytes, more than %d", len(c.TransactionalID), maxTransactionalID)
	case !utf8.ValidString(c.TransactionalID): // A broker would replace the invalid bytes, and so take two ids for one.
		return errors.New("Config.TransactionalID is not valid UTF-8")
	case c.transactional() && !c.idempotent():
		return errors.New("Config.TransactionalID cannot go with LeaderOnly or DisableIdempotence, because transactions need idempotence")
	case timeout != 0 && !c.transactional():
		return errors.New("Config.TransactionTimeout is set, but Config.TransactionalID is not")
	case timeout != 0 && (timeout < shortestTransaction || timeout > longestTransaction):
		return fmt.Errorf("Config.TransactionTimeout is %v, outside %v to %v", timeout, shortestTransaction, longestTransaction)
	}
	return nil
}
