// Package kafkaadmin creates Kafka topics and reads them back, which is what a
// benchmark needs besides a producer. It is not a consumer for general use.
package kafkaadmin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// stepTimeout is how long one step is tried, through leader changes and restarts.
	stepTimeout    = 30 * time.Second
	requestTimeout = 10 * time.Second
	retryPause     = 100 * time.Millisecond
)

// An Admin is a handle on one cluster. Concurrent calls share its connections, taking turns.
type Admin struct {
	// ReadCommitted has Read leave out aborted transactions, and wait for open ones.
	ReadCommitted bool

	seeds  []string
	dialer kafkawire.Dialer

	mu    sync.Mutex
	conns map[string]*kafkawire.Conn // by address
}

// Dial checks that one of the seeds answers.
func Dial(ctx context.Context, seeds []string, dialer kafkawire.Dialer) (*Admin, error) {
	if len(seeds) == 0 {
		return nil, errors.New("no Kafka seeds")
	}
	a := &Admin{seeds: netio.TrimAddrs(seeds), dialer: dialer, conns: map[string]*kafkawire.Conn{}}
	if _, err := a.metadata(ctx); err != nil {
		return nil, err
	}
	return a, nil
}

// Close closes the connections.
func (a *Admin) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conn := range a.conns {
		conn.Close()
	}
	clear(a.conns)
}

func call[Response kmsg.Response](ctx context.Context, a *Admin, addr string, req kmsg.Request) (resp Response, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn := a.conns[addr]
	if conn == nil {
		if conn, err = a.dialer.Dial(ctx, addr); err != nil {
			return resp, err
		}
		a.conns[addr] = conn
	}
	if resp, err = kafkawire.Call[Response](ctx, conn, req); err != nil {
		conn.Close()
		delete(a.conns, addr)
	}
	return resp, err
}

func (a *Admin) metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	var failures error
	for _, seed := range a.seeds {
		resp, err := call[*kmsg.MetadataResponse](ctx, a, seed, kafkawire.MetadataRequest(topics...))
		if err == nil {
			return resp, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func brokerAddr(cluster *kmsg.MetadataResponse, id int32) (string, error) {
	for _, broker := range cluster.Brokers {
		if broker.NodeID == id {
			return netio.JoinAddr(broker.Host, broker.Port), nil
		}
	}
	return "", kerr.LeaderNotAvailable
}

// leaders returns a topic's partitions by the address of their leader, and their number.
func (a *Admin) leaders(ctx context.Context, topic string) (map[string][]int32, int, error) {
	resp, err := a.metadata(ctx, topic)
	if err != nil {
		return nil, 0, err
	}
	if len(resp.Topics) != 1 {
		return nil, 0, fmt.Errorf("%w: %d topics for one", kafkawire.ErrMalformed, len(resp.Topics))
	}
	if err := kerr.ErrorForCode(resp.Topics[0].ErrorCode); err != nil {
		return nil, 0, err
	}
	partitions := resp.Topics[0].Partitions
	led := map[string][]int32{}
	for _, p := range partitions {
		if err := checkPartition(p.Partition, len(partitions), 0); err != nil {
			return nil, 0, err
		}
		addr, err := brokerAddr(resp, p.Leader)
		if err != nil {
			return nil, 0, fmt.Errorf("partition %d: %w", p.Partition, err)
		}
		led[addr] = append(led[addr], p.Partition)
	}
	return led, len(partitions), nil
}

// checkPartition checks the number and the error code that an answer gives for one of count partitions.
func checkPartition(number int32, count int, code int16) error {
	if number < 0 || int(number) >= count {
		return fmt.Errorf("%w: partition %d of %d", kafkawire.ErrMalformed, number, count)
	}
	if err := kerr.ErrorForCode(code); err != nil {
		return fmt.Errorf("partition %d: %w", number, err)
	}
	return nil
}

// persist repeats step until it succeeds, fails for good, or stepTimeout has passed.
func persist(ctx context.Context, step func() error) error {
	giveUp := time.Now().Add(stepTimeout)
	for {
		err := step()
		if err == nil || !isRetriable(err) || time.Now().After(giveUp) {
			return err
		}
		if ended := netio.Sleep(ctx, retryPause); ended != nil {
			return fmt.Errorf("%w (last: %w)", ended, err)
		}
	}
}

func isRetriable(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Retriable
	}
	lasting := []error{ErrExists, errors.ErrUnsupported, kafkawire.ErrUnsupported, kafkawire.ErrMalformed, kafkawire.ErrCredentials, kafkawire.ErrTLS}
	return !slices.ContainsFunc(lasting, func(cause error) bool { return errors.Is(err, cause) })
}
