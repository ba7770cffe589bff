package main

import (
	"context"
	"time"

	"github.com/sluice/sluice/test/cluster"
)

const (
	// warmRecords is what a broker needs before its JIT compiler has settled.
	warmRecords = 10_000_000
	// brokerTrial is long enough for a JVM's collections to even out.
	brokerTrial = time.Second
	// brokerBuffer keeps a broker busy while answers are on their way. Java's own 32 MiB holds about four times as many records.
	brokerBuffer = 65536
)

// compareOnBroker measures throughput on a real broker, which shares the cores with the client.
func compareOnBroker() error {
	ctx := context.Background()
	broker, err := cluster.StartKafka(ctx, cluster.KafkaConfig{JavaOpts: []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}})
	if err != nil {
		return err
	}
	defer func() { _ = broker.Close() }()
	t := trial{load: newLoad("real-broker", func(l *load) { l.Goroutines, l.LeastBuffer = 1, brokerBuffer }), Seed: broker.Seeds()[0], Topic: "load", Duration: brokerTrial}
	if err := broker.CreateTopic(ctx, t.Topic, t.Partitions, 1, nil); err != nil {
		return err
	}
	java, err := startChild("java", "-Xms1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", broker.Classpath(), "JavaLoad.java", t.Seed, t.Topic)
	if err != nil {
		return err
	}
	defer java.stop()

	measure := func(client string) (m measurement, err error) {
		if t.Client = client; client != "java" {
			return t.runApart()
		}
		err = java.ask(brokerTrial.Milliseconds(), &m.Records, (*int64)(&m.Wall), (*int64)(&m.CPU))
		return m, err
	}
	for warm := int64(0); warm < warmRecords; {
		m, err := measure("java")
		if err != nil {
			return err
		}
		warm += m.Records
	}
	return interleave(t.load, []string{"sluice", "franz-go", "franz-go-pooled", "java"}, measure)
}
