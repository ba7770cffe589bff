//go:build clusters

package kafka

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/kafkatest"
)

const (
	user, password = "alice", "correct-horse"
	// sessionLifetime is how soon the broker wants a new login.
	sessionLifetime = 4 * time.Second
	// patience is for what takes a moment on an idle machine.
	patience = 2 * time.Minute
)

// A securedBroker has, beside the plain listener, TLS, MTLS, SASL and SASLTLS.
type securedBroker struct {
	*cluster.Kafka
	kdc         *cluster.KDC
	certificate *cluster.Certificate
}

var sharedBroker = sync.OnceValues(func() (b securedBroker, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "sluice-certificate-")
	if err != nil {
		return b, err
	}
	shared = append(shared, func() error { return os.RemoveAll(dir) })
	if b.certificate, err = cluster.NewCertificate(dir); err != nil {
		return b, err
	}
	if b.kdc, err = cluster.StartKDC(ctx, user, brokerPrincipal); err != nil {
		return b, err
	}
	shared = append(shared, b.kdc.Close)
	if b.Kafka, err = cluster.StartKafka(ctx, b.config()); err != nil {
		return b, err
	}
	shared = append(shared, b.Close)
	return b, nil
})

const brokerPrincipal = "kafka/127.0.0.1"

func (b securedBroker) config() cluster.KafkaConfig {
	properties := map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.location": b.certificate.KeyStoreFile,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": b.certificate.CertFile,
		"listener.name.mtls.ssl.client.auth": "required",

		"sasl.enabled.mechanisms":    "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI",
		"sasl.kerberos.service.name": "kafka",
		"connections.max.reauth.ms":  fmt.Sprint(sessionLifetime.Milliseconds()),

		"quota.window.num":                         "2", // only a second's worth of a quota is free
		"producer.id.expiration.check.interval.ms": "200",
	}
	const modules = "org.apache.kafka.common.security."
	for mechanism, login := range map[string]string{
		"plain":         fmt.Sprintf(modules+"plain.PlainLoginModule required user_%s=%q;", user, password),
		"scram-sha-256": modules + "scram.ScramLoginModule required;",
		"scram-sha-512": modules + "scram.ScramLoginModule required;",
		"oauthbearer":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		"gssapi": fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal=%q;",
			b.kdc.Keytab(brokerPrincipal), brokerPrincipal+"@"+cluster.KerberosRealm),
	} {
		for _, listener := range []string{"sasl", "sasltls"} {
			properties["listener.name."+listener+"."+mechanism+".sasl.jaas.config"] = login
		}
	}
	return cluster.KafkaConfig{Properties: properties, JavaOpts: b.kdc.JavaOpts(), Listeners: []cluster.KafkaListener{
		{Name: "TLS", Protocol: "SSL"}, {Name: "MTLS", Protocol: "SSL"},
		{Name: "SASL", Protocol: "SASL_PLAINTEXT"}, {Name: "SASLTLS", Protocol: "SASL_SSL"},
	}}
}

// realBroker returns the broker that all tests share.
func realBroker(t *testing.T) securedBroker {
	broker, err := sharedBroker()
	require.NoError(t, err)
	return broker
}

// realTopic creates a topic on the shared broker.
func realTopic(t *testing.T, partitions int, settings map[string]string) (*cluster.Kafka, string) {
	broker, name := realBroker(t), newName()
	require.NoError(t, broker.CreateTopic(t.Context(), name, partitions, 1, settings))
	return broker.Kafka, name
}

func newName() string { return "name-" + strconv.Itoa(rand.Int()) }

// startKafka starts a cluster for one test.
func startKafka(t *testing.T, config cluster.KafkaConfig) *cluster.Kafka {
	started, err := cluster.StartKafka(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, started.Close()) })
	return started
}

func realProxy(t *testing.T, delay time.Duration) *kafkatest.Proxy {
	return kafkatest.NewProxy(t, new(net.Dialer).DialContext, delay)
}

func realHandler(t *testing.T) kafkatest.Handler {
	return kafkatest.Forward(t, new(net.Dialer).DialContext)
}

func adminOf(t *testing.T, seeds []string) *kadm.Client {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(50*time.Millisecond), kgo.DisableClientMetrics())
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return admin
}

// eventually waits for a change that the brokers make a moment after their answer.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "waited in vain until %s", what)
	}
}
