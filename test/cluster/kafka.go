package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Kafka is a running Apache Kafka cluster. Broker ids count from 1. Its methods are safe for concurrent use.
type Kafka struct {
	dir       string
	classpath string
	addresses map[string][]string // by listener name, then in order of broker id
	brokers   []*server

	closing sync.Mutex
	ports   portClaims
}

// StartKafka starts a new cluster and waits until every broker serves. ctx bounds the start only.
func StartKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	k := &Kafka{addresses: map[string][]string{}}
	if err := k.boot(ctx, config.withDefaults()); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), k.Close())
	}
	return k, nil
}

func (k *Kafka) boot(ctx context.Context, config KafkaConfig) (err error) {
	if config.Brokers < 0 {
		return fmt.Errorf("cannot run %d brokers", config.Brokers)
	}
	if err := requireJDK(ctx); err != nil {
		return err
	}
	if k.classpath, err = config.jars().resolve(ctx); err != nil {
		return err
	}
	if k.dir, err = os.MkdirTemp("", "sluice-kafka-"); err != nil {
		return err
	}
	if err := k.claimAddresses(config); err != nil {
		return err
	}
	for id := 1; id <= config.Brokers; id++ {
		if err := k.addBroker(id, config); err != nil {
			return err
		}
	}

	// No broker is ready before a majority of controllers runs, so all must start together.
	clusterID := newKafkaClusterID()
	group, ctx := errgroup.WithContext(ctx)
	for id := 1; id <= config.Brokers; id++ {
		group.Go(func() error {
			return k.onBroker(id, "start", func(broker *server) error {
				if err := k.formatStorage(ctx, id, clusterID); err != nil {
					return err
				}
				return broker.start(ctx)
			})
		})
	}
	return group.Wait()
}

func (k *Kafka) claimAddresses(config KafkaConfig) error {
	for _, listener := range config.Listeners {
		for range config.Brokers {
			address, err := k.ports.claim()
			if err != nil {
				return err
			}
			k.addresses[listener.Name] = append(k.addresses[listener.Name], address)
		}
	}
	return nil
}

func (k *Kafka) addBroker(id int, config KafkaConfig) error {
	program := javaProgram{"kafka.Kafka", k.classpath, config.JavaOpts}
	broker := &server{home: k.Home(id), javaArgs: program.commandLine(k.propertiesFile(id))}
	broker.ready = broker.logged("Kafka Server started")
	k.brokers = append(k.brokers, broker)

	if err := os.Mkdir(broker.home, 0o755); err != nil {
		return err
	}
	return os.WriteFile(k.propertiesFile(id), config.serverProperties(id, broker.home, k.addresses), 0o644)
}

func (k *Kafka) formatStorage(ctx context.Context, id int, clusterID string) error {
	tool := javaProgram{"kafka.tools.StorageTool", k.classpath, quickStartFlags}
	return runTool(ctx, "java", tool.commandLine("format", "--cluster-id", clusterID, "--config", k.propertiesFile(id))...)
}

// newKafkaClusterID returns 16 bytes in base64, with no dash that could make them look like a flag.
func newKafkaClusterID() string { return rand.Text()[:21] + "A" }

func (k *Kafka) propertiesFile(id int) string { return filepath.Join(k.Home(id), "server.properties") }

// Seeds returns the plaintext address of every broker, in order of id.
func (k *Kafka) Seeds() []string { return k.ListenerSeeds(clientListener) }

// ListenerSeeds is like [Kafka.Seeds] for one of the configured listeners. It returns nil for an unknown name.
func (k *Kafka) ListenerSeeds(name string) []string { return slices.Clone(k.addresses[name]) }

// Home returns the folder with a broker's server.properties, its data, and the log of its latest start.
func (k *Kafka) Home(id int) string { return filepath.Join(k.dir, strconv.Itoa(id)) }

// Stop shuts a broker down in good order, if it runs, and waits until it is gone.
func (k *Kafka) Stop(id int) error { return k.onBroker(id, "stop", (*server).stop) }

// Kill ends a broker as a crash would, if it runs, and waits until it is gone.
func (k *Kafka) Kill(id int) error { return k.onBroker(id, "kill", (*server).kill) }

// Freeze suspends a broker: its connections stay open, and nothing answers on them.
func (k *Kafka) Freeze(id int) error { return k.onBroker(id, "freeze", (*server).freeze) }

// Thaw lets a frozen broker go on.
func (k *Kafka) Thaw(id int) error { return k.onBroker(id, "thaw", (*server).thaw) }

// Start brings back a stopped or killed broker, on the same ports and data, and waits until it serves.
// That takes a majority of the brokers, so after a wider outage start them concurrently.
func (k *Kafka) Start(id int) error {
	return k.onBroker(id, "start", func(broker *server) error { return broker.start(context.Background()) })
}

// Restart is [Kafka.Stop] and then [Kafka.Start].
func (k *Kafka) Restart(id int) error {
	if err := k.Stop(id); err != nil {
		return err
	}
	return k.Start(id)
}

// Close kills every broker and deletes the cluster's files. It may be called again.
func (k *Kafka) Close() error {
	k.closing.Lock()
	defer k.closing.Unlock()
	var err error
	for _, broker := range k.brokers {
		err = errors.Join(err, broker.close())
	}
	k.ports.release()
	return errors.Join(err, os.RemoveAll(k.dir))
}

func (k *Kafka) onBroker(id int, verb string, action func(*server) error) error {
	if id < 1 || id > len(k.brokers) {
		return fmt.Errorf("%s broker %d: ids run from 1 to %d", verb, id, len(k.brokers))
	}
	if err := action(k.brokers[id-1]); err != nil {
		return fmt.Errorf("%s broker %d: %w", verb, id, err)
	}
	return nil
}
