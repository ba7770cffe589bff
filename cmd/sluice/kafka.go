package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/drivers/kafka"
)

// kafkaFlags are the options that no other system has.
type kafkaFlags struct {
	config     kafka.Config
	acks       string
	idempotent bool
	// create has a write create its topic. Only put has the flag: bench creates tables beforehand, on any system.
	create bool
}

func (f *kafkaFlags) add(flags *pflag.FlagSet) {
	flags.TextVar(&f.config.Compression, "compression", kafka.Uncompressed, "Kafka: `codec` of the batches: none, gzip, snappy, lz4 or zstd")
	flags.StringVar(&f.acks, "acks", "all", "Kafka: `replicas` that must have a record: all, or 1, which is not idempotent")
	flags.BoolVar(&f.idempotent, "idempotent", true, "Kafka: number the batches, so that a retry stores nothing twice")
	flags.StringVar(&f.config.ClientID, "client-id", "sluice", "Kafka: `name` of this client in the brokers' logs and quotas")
}

func (f *kafkaFlags) options(flags *pflag.FlagSet) (kafka.Config, error) {
	config := f.config
	config.DisableIdempotence = !f.idempotent
	if f.create {
		config.CreateTopics = &kafka.TopicConfig{}
	}
	switch {
	case f.acks == "all":
	case f.acks != "1":
		return config, fmt.Errorf("--acks must be all or 1, not %q", f.acks)
	case f.idempotent && flags.Changed("idempotent"):
		return config, errors.New("--idempotent needs --acks all")
	default:
		config.Acks = kafka.LeaderOnly
	}
	return config, nil
}
