package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// DefaultKafkaVersion is the release that runs unless [KafkaConfig] names another.
const DefaultKafkaVersion = "4.4.0"

// HomePlaceholder, in the value of a setting, stands for the folder of the server that reads it.
const HomePlaceholder = "@HOME@"

const (
	clientListener     = "CLIENT"
	controllerListener = "CONTROLLER"
)

// KafkaConfig describes a cluster. The zero value is one plaintext broker.
type KafkaConfig struct {
	// Version is a release that has KRaft, such as "3.9.1". The default is [DefaultKafkaVersion].
	Version string
	// Brokers defaults to 1. Every broker is a controller too, so leaders move only while most of them run.
	Brokers int
	// Properties add to or replace the server properties of every broker. See also [HomePlaceholder].
	Properties map[string]string
	// Listeners are opened beside the plaintext one. See [Kafka.ListenerSeeds].
	Listeners []KafkaListener
	// JavaOpts replace the brokers' JVM flags, which favor a quick start over peak speed.
	JavaOpts []string
}

// KafkaListener is a port that every broker opens.
type KafkaListener struct {
	Name     string // upper case, and neither CLIENT nor CONTROLLER
	Protocol string // PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL
}

func (c KafkaConfig) withDefaults() KafkaConfig {
	c.Version = cmp.Or(c.Version, DefaultKafkaVersion)
	c.Brokers = cmp.Or(c.Brokers, 1)
	c.Listeners = append([]KafkaListener{{clientListener, "PLAINTEXT"}, {controllerListener, "PLAINTEXT"}}, c.Listeners...)
	if c.JavaOpts == nil {
		c.JavaOpts = quickStartFlags
	}
	return c
}

func (c KafkaConfig) jars() jarSet {
	return jarSet{
		name: "kafka-" + c.Version,
		artifacts: []artifact{
			{"org.apache.kafka", "kafka_2.13", c.Version},
			{"org.apache.kafka", "kafka-tools", c.Version},
			stderrLogger,
		},
		without: []string{"slf4j-reload4j", "log4j-slf4j-impl"},
	}
}

// serverProperties returns the settings of one broker. addresses lists every broker's, by listener name.
func (c KafkaConfig) serverProperties(id int, home string, addresses map[string][]string) []byte {
	var listeners, protocols, voters []string
	for _, l := range c.Listeners {
		listeners = append(listeners, l.Name+"://"+addresses[l.Name][id-1])
		protocols = append(protocols, l.Name+":"+l.Protocol)
	}
	for i, address := range addresses[controllerListener] {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, address))
	}
	properties := map[string]string{
		"node.id":                        strconv.Itoa(id),
		"process.roles":                  "broker,controller",
		"listeners":                      strings.Join(listeners, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","),
		"inter.broker.listener.name":     clientListener,
		"controller.listener.names":      controllerListener,
		"controller.quorum.voters":       strings.Join(voters, ","),
		"log.dirs":                       HomePlaceholder + "/data",
		"auto.create.topics.enable":      "false",

		// Leaders leave a dead broker within seconds.
		"broker.heartbeat.interval.ms": "500",
		"broker.session.timeout.ms":    "4000",

		// The defaults of these suit a large cluster with a large heap.
		"offsets.topic.replication.factor": strconv.Itoa(min(c.Brokers, 3)),
		"offsets.topic.num.partitions":     "1",
		"group.initial.rebalance.delay.ms": "0",
		"log.cleaner.dedupe.buffer.size":   strconv.Itoa(2 << 20),

		"transaction.state.log.replication.factor":                    strconv.Itoa(min(c.Brokers, 3)),
		"transaction.state.log.min.isr":                               strconv.Itoa(min(c.Brokers, 2)),
		"transaction.state.log.num.partitions":                        "1",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}
	maps.Copy(properties, c.Properties)

	expand := strings.NewReplacer(HomePlaceholder, filepath.ToSlash(home), `\`, `\\`, "\n", `\n`)
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		file = fmt.Appendf(file, "%s=%s\n", name, expand.Replace(properties[name]))
	}
	return file
}
