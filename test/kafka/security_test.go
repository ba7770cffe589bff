//go:build clusters

package kafka

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	krb5 "github.com/jcmturner/gokrb5/v8/client"
	krb5config "github.com/jcmturner/gokrb5/v8/config"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/cluster"
)

// token returns an unsigned JWT, which the broker is set to accept.
func token(lifetime time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%.3f}`, user, float64(time.Now().Add(lifetime).UnixMilli())/1000)
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func (b securedBroker) kerberos(t *testing.T, password string) sasl.Mechanism {
	realms, err := krb5config.Load(b.kdc.ConfigFile())
	require.NoError(t, err)
	login := krb5.NewWithPassword(user, cluster.KerberosRealm, password, realms, krb5.DisablePAFXFAST(true))
	t.Cleanup(login.Destroy)
	return kerberos.Auth{Client: login, Service: "kafka"}.AsMechanism()
}

// setSCRAMPassword waits until the broker takes the password.
func (b securedBroker) setSCRAMPassword(t *testing.T, user, password string) {
	auth := scram.Auth{User: user, Pass: password}
	for hash, mechanism := range map[kadm.ScramMechanism]sasl.Mechanism{kadm.ScramSha256: auth.AsSha256Mechanism(), kadm.ScramSha512: auth.AsSha512Mechanism()} {
		altered, err := adminOf(t, b.Seeds()).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: hash, Iterations: 4096, Password: password}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
		eventually(t, "the password works", func() bool {
			client, err := sluice.Open(t.Context(), kafka.New(kafka.Config{Seeds: b.ListenerSeeds("SASL"), SASL: mechanism}))
			return err == nil && client.Close(t.Context()) == nil
		})
	}
}

// countDials gives config a dial hook that counts.
func countDials(config *kafka.Config) *atomic.Int64 {
	dials := new(atomic.Int64)
	config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return dials
}

func TestJavaReadsWhatEachLoginWroteBeforeAndAfterItsSessionEnded(t *testing.T) {
	b := realBroker(t)
	b.setSCRAMPassword(t, user, password)
	overTLS := func(mechanism sasl.Mechanism) kafka.Config {
		return kafka.Config{Seeds: b.ListenerSeeds("SASLTLS"), TLS: b.certificate.TLS(), SASL: mechanism}
	}
	configs := []kafka.Config{
		{Seeds: b.ListenerSeeds("TLS"), TLS: b.certificate.TLS()},
		{Seeds: b.ListenerSeeds("MTLS"), TLS: b.certificate.MutualTLS()},
		{Seeds: b.ListenerSeeds("SASL"), SASL: scram.Auth{User: user, Pass: password}.AsSha512Mechanism()},
		overTLS(plain.Auth{User: user, Pass: password}.AsMechanism()),
		overTLS(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()),
		overTLS(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()),
		overTLS(oauth.Auth{Token: token(time.Hour)}.AsMechanism()),
		overTLS(b.kerberos(t, b.kdc.Password())),
	}
	_, topic := realTopic(t, len(configs), keptForever)
	_, later := realTopic(t, 1, nil)
	start := time.Now()
	var want []cluster.KafkaRecord
	clients, dials := make([]*sluice.Client, len(configs)), make([]*atomic.Int64, len(configs))
	for i, config := range configs {
		dials[i] = countDials(&config)
		clients[i] = openWith(t, config)
		want = append(want, writeSamples(t, clients[i], topic, i)...)
		dials[i].Store(0)
	}

	time.Sleep(sessionLifetime)
	for i, client := range clients {
		want = append(want, writeSamples(t, client, topic, i)...)
		requireApplied(t, client.DoOne(t.Context(), &sluice.Record{Table: later})) // needs a lookup
		require.Zero(t, dials[i].Load(), "client %d keeps both of its connections", i)
	}
	requireJavaReads(t, b.Kafka, topic, start, want)
}

func TestWrongCredentialsFailOpenWithTheCauseAfterOneDial(t *testing.T) {
	b := realBroker(t)
	b.setSCRAMPassword(t, user, password)
	const wrong = "wrong-secret"
	expired := token(-time.Hour)
	stranger, err := cluster.NewCertificate(t.TempDir())
	require.NoError(t, err)
	login := func(mechanism sasl.Mechanism) kafka.Config {
		seed := b.ListenerSeeds("SASLTLS")[0]
		return kafka.Config{Seeds: []string{seed, seed, seed}, TLS: b.certificate.TLS(), SASL: mechanism}
	}
	secure := func(listener string, config *tls.Config) kafka.Config {
		return kafka.Config{Seeds: b.ListenerSeeds(listener), TLS: config}
	}
	misnamed := b.certificate.TLS()
	misnamed.ServerName = "elsewhere.test"

	for name, c := range map[string]struct {
		config kafka.Config
		cause  string
	}{
		"PLAIN":                 {login(plain.Auth{User: user, Pass: wrong}.AsMechanism()), "Invalid username or password"},
		"SCRAM-SHA-256":         {login(scram.Auth{User: user, Pass: wrong}.AsSha256Mechanism()), "invalid credentials"},
		"SCRAM-SHA-512":         {login(scram.Auth{User: "nobody", Pass: wrong}.AsSha512Mechanism()), "invalid credentials"},
		"OAUTHBEARER":           {login(oauth.Auth{Token: expired}.AsMechanism()), "invalid_token"},
		"Kerberos":              {login(b.kerberos(t, wrong)), "password/keytab incorrect"},
		"an untrusted broker":   {secure("TLS", stranger.TLS()), "unknown authority"},
		"a misnamed broker":     {secure("TLS", misnamed), "not elsewhere.test"},
		"no client certificate": {secure("MTLS", b.certificate.TLS()), "certificate"},
		"no TLS":                {secure("TLS", nil), "expects TLS"},
		"SASL where none is":    {kafka.Config{Seeds: b.Seeds(), SASL: plain.Auth{User: user, Pass: wrong}.AsMechanism()}, "offers no SASL"},
	} {
		t.Run(name, func(t *testing.T) {
			dials, start := countDials(&c.config), time.Now()
			_, err := sluice.Open(t.Context(), kafka.New(c.config))
			t.Logf("after %v: %v", time.Since(start).Round(time.Millisecond), err)
			require.ErrorContains(t, err, c.cause)
			require.NotContains(t, err.Error(), wrong)
			require.NotContains(t, err.Error(), expired)
			require.EqualValues(t, 1, dials.Load())
		})
	}

	// The broker only hangs up on these, as it might while it starts, so Open keeps trying until its context ends.
	for name, config := range map[string]kafka.Config{"no SASL": secure("SASL", nil), "TLS where none is": secure("SASL", b.certificate.TLS())} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			dials, start := countDials(&config), time.Now()
			_, err := sluice.Open(ctx, kafka.New(config))
			t.Logf("after %v and %d dials: %v", time.Since(start).Round(time.Millisecond), dials.Load(), err)
			require.ErrorContains(t, err, "TLS or SASL")
			require.LessOrEqual(t, dials.Load(), int64(6))
		})
	}
}

func TestRecordsWaitOutAPasswordThatRotatesLate(t *testing.T) {
	b, name := realBroker(t), newName()
	_, topic := realTopic(t, 1, nil)
	b.setSCRAMPassword(t, name, "old")
	var current atomic.Value
	current.Store("old")
	config := kafka.Config{Seeds: b.ListenerSeeds("SASL"), SASL: scram.Sha256(func(context.Context) (scram.Auth, error) {
		return scram.Auth{User: name, Pass: current.Load().(string)}, nil
	})}
	dials := countDials(&config)
	client := openWith(t, config)
	requireApplied(t, client.DoOne(t.Context(), &sluice.Record{Table: topic}))

	b.setSCRAMPassword(t, name, "new")
	time.Sleep(sessionLifetime)
	dials.Store(0)
	patient := make(chan sluice.Result, 1)
	require.NoError(t, client.Send(t.Context(), &sluice.Record{Table: topic}, func(r sluice.Result) { patient <- r }))
	hasty := client.DoOne(t.Context(), &sluice.Record{Table: topic, Deadline: time.Now().Add(4 * time.Second)})
	require.Equal(t, sluice.NotApplied, hasty.Outcome)
	require.ErrorContains(t, hasty.Err, "invalid credentials")
	t.Logf("%d dials in 4 s of refusals", dials.Load())
	require.LessOrEqual(t, dials.Load(), int64(12))

	current.Store("new")
	result := <-patient
	requireApplied(t, result)
	require.EqualValues(t, 1, result.Offset)
}
