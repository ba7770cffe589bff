package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/clusterurl"
)

// This file has the flags that are other spellings of the URL's settings. The URL's parser checks their values.

// secretVariable holds a password or a token. No flag does, since other users can see a command line.
const secretVariable = "SLUICE_SECRET"

func (d *destination) addClientFlags(to *pflag.FlagSet) {
	flags := &d.clientSet
	flags.String("linger", "5ms", "`duration` that a record may wait for others to share its batch")
	flags.String("memory-limit", "64MiB", "`size` of all that the client retains")
	flags.String("request-timeout", "30s", "`duration` that a server has to answer")
	flags.String("bytes-per-second", "", "`size` that the client may send each second (default: no limit)")
	flags.String("requests-per-second", "", "`number` of requests that it may send each second (default: no limit)")
	to.AddFlagSet(flags)
}

func (d *destination) addKafkaFlags(to *pflag.FlagSet) {
	flags := &d.kafkaSet
	flags.String("compression", "none", "Kafka: `codec` of the batches: none, gzip, snappy, lz4 or zstd")
	flags.String("acks", "all", "Kafka: `replicas` that must have a record: all, or 1, which is not idempotent")
	flags.Bool("idempotent", true, "Kafka: number the batches, so that a retry stores nothing twice")
	flags.String("client-id", "sluice", "Kafka: `name` of this client in the brokers' logs and quotas")
	to.AddFlagSet(flags)
}

func (d *destination) addAccessFlags(to *pflag.FlagSet) {
	flags := &d.accessSet
	flags.Bool("tls", false, "use TLS; the other --tls flags imply it")
	flags.String("tls-ca", "", "PEM `file` of the authorities to trust (default: the system's)")
	flags.String("tls-cert", "", "PEM `file` of this client's certificate, for mutual TLS")
	flags.String("tls-key", "", "PEM `file` of its key (default: the certificate's file)")
	flags.String("tls-server-name", "", "`name` that the servers' certificates must have (default: each server's host)")
	flags.String("auth", "", "`mechanism` to log in with: "+strings.Join(clusterurl.Mechanisms, ", "))
	flags.String("user", "", "`name` to log in with, or on HBase without --auth to go by (default there: the user of this process)")
	flags.String("secret-file", "", "`file` with the password or token, read at each login (default: $"+secretVariable+")")
	flags.String("kerberos-config", "", "krb5.conf `file` (default: $KRB5_CONFIG, or /etc/krb5.conf)")
	flags.String("kerberos-keytab", "", "keytab `file` (default: use the ticket cache)")
	flags.String("kerberos-cache", "", "ticket cache `file` (default: $KRB5CCNAME, or /tmp/krb5cc_UID)")
	flags.String("kerberos-service", "", "service `name` of the servers (default: the system's usual one)")
	to.AddFlagSet(flags)
}

// override puts the flags that were given in place of the URL's own settings.
func (d *destination) override(u *clusterurl.URL) {
	for _, flags := range []*pflag.FlagSet{&d.kafkaSet, &d.accessSet, &d.clientSet} {
		for _, name := range given(flags) {
			setting := name
			if name == "create" {
				setting = "create-topics"
			}
			u.Override(setting, flags.Lookup(name).Value.String(), "--"+name)
		}
	}
}
