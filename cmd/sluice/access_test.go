package main

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/kafkatest"
)

// putLine runs put on one compressible line, with flags that are separated by spaces.
func putLine(t *testing.T, flags string) error {
	command := rootCommand()
	command.SetArgs(append([]string{"put", "--table", "t"}, strings.Fields(flags)...))
	command.SetIn(strings.NewReader(`"` + strings.Repeat("a", 1000) + `"`))
	command.SetOut(t.Output())
	command.SetErr(t.Output())
	return command.ExecuteContext(t.Context())
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAFlagThatCannotTakeEffectIsRefusedByName(t *testing.T) {
	t.Setenv(secretVariable, "")
	t.Setenv(urlVariable, "")
	address := kafkatest.Start(t).ListenAddrs()[0]
	kafka, embedded := "--target kafka://"+address+" ", "--target embedded://"+address+" "
	secret := fileWith(t, "hunter2")
	login := kafka + "--auth plain --user alice "
	kerberos := kafka + "--auth kerberos --kerberos-config " + fileWith(t, "[libdefaults]\ndefault_realm = TEST\n") + " "
	for flags, want := range map[string]string{
		"--tls":                         "--target needs",
		"--check --tls":                 "--tls does not go with --check",
		embedded + "--compression zstd": "--compression needs a --target that starts with kafka://",
		embedded + "--acks 1":           "--acks needs a --target that starts with kafka://",
		embedded + "--tls":              `the embedded cluster has no setting "--tls"`,
		embedded + "--auth kerberos":    `the embedded cluster has no setting "--auth"`,
		embedded + "--create":           "--create needs a --target that starts with kafka://",
		kafka + "--compression rar":     "none, gzip, snappy, lz4, zstd",
		kafka + "--acks 0":              "--acks must be one of all, 1",
		kafka + "--tls-ca=":             "--tls-ca is empty",
		kafka + "--tls-ca " + secret:    "holds no PEM certificate",
		kafka + "--tls-key " + secret:   "--tls-key needs --tls-cert",
		kafka + "--auth hunter2":        "--auth must be one of",
		kafka + "--auth plain":          "--auth plain needs --user",
		kafka + "--user alice":          "--user needs --auth",
		login:                           "needs a secret, as the URL's password, in $SLUICE_SECRET or in --secret-file",

		kafka + "--acks 1 --idempotent":                                                           "--idempotent needs --acks all",
		kafka + "--tls-cert " + secret:                                                            "--tls-cert and --tls-key",
		kafka + "--secret-file " + secret:                                                         "--secret-file needs --auth",
		kafka + "--kerberos-keytab " + secret:                                                     "need --auth kerberos",
		login + "--secret-file " + fileWith(t, "\n"):                                              "from 1 to 65536 bytes",
		login + "--secret-file " + fileWith(t, strings.Repeat("x", 1<<16+1)):                      "from 1 to 65536 bytes",
		kerberos + "--user a --kerberos-keytab " + fileWith(t, "\x05\x02\x00\x00\x10\x00hunter2"): "is not a keytab",
		kerberos + "--kerberos-cache " + fileWith(t, "\x05\x04hunter2"):                           "is not a ticket cache",
	} {
		if err := putLine(t, flags); assert.ErrorContains(t, err, want, flags) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestPutLogsInOverMutualTLSWithASecretFromAFileOrTheEnvironment(t *testing.T) {
	certificate, err := cluster.NewCertificate(t.TempDir())
	require.NoError(t, err)
	server := certificate.MutualTLS()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "alice", "hunter2"))
	flags := "--target kafka://" + fake.ListenAddrs()[0] + " --auth scram-sha-512 --user alice --tls-ca " + certificate.CertFile

	t.Setenv(secretVariable, "hunter2")
	require.NoError(t, putLine(t, flags+" --tls-cert "+certificate.KeyStoreFile))
	t.Setenv(secretVariable, "the file comes first")
	require.NoError(t, putLine(t, flags+" --tls-cert "+certificate.CertFile+" --tls-key "+certificate.KeyFile+" --secret-file "+fileWith(t, "hunter2\r\n")))
	require.EqualValues(t, 2, fake.PartitionInfo("t", 0).HighWatermark)
}

func TestPutLogsInWithFilesThatWereSavedOnWindows(t *testing.T) {
	certificate, err := cluster.NewCertificate(t.TempDir())
	require.NoError(t, err)
	other, err := cluster.NewCertificate(t.TempDir())
	require.NoError(t, err)
	server := certificate.MutualTLS()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "hünter2"))

	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		joined := func(paths ...string) string {
			var content []byte
			for _, path := range paths {
				text, err := os.ReadFile(path)
				require.NoError(t, err)
				text, err = saved.NewEncoder().Bytes(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
				require.NoError(t, err)
				content = append(content, text...)
			}
			return fileWith(t, string(content))
		}
		require.NoError(t, putLine(t, "--target kafka://"+fake.ListenAddrs()[0]+" --tls-ca "+joined(other.CertFile, certificate.CertFile)+
			" --tls-cert "+joined(certificate.CertFile)+" --tls-key "+joined(certificate.KeyFile)+
			" --auth plain --user alice --secret-file "+joined(fileWith(t, "hünter2\n"))))
	}
	require.EqualValues(t, 2, fake.PartitionInfo("t", 0).HighWatermark)
}

func TestTheURLComesFromTheEnvironmentAndFlagsWinOverIt(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "hunter/2"))
	fake.Watch(kmsg.Produce)
	url := "kafka://alice:hunter%2F2@" + fake.ListenAddrs()[0] + "?auth=plain&compression=gzip"
	t.Setenv(urlVariable, url+"\r\n")
	require.NoError(t, putLine(t, ""))
	require.NoError(t, putLine(t, "--compression zstd"))
	for i, codec := range []int{1, 4} {
		require.EqualValues(t, codec, kafkatest.Exchange{Request: fake.Requests(kmsg.Produce)[i].Request}.Batches(t)[0].Attributes)
	}
	require.ErrorContains(t, putLine(t, "--target="), "--target: the URL is empty")

	t.Setenv(urlVariable, url+"&transactional-id=service")
	require.ErrorContains(t, putLine(t, ""), "would fence the service")
	require.NoError(t, putLine(t, "--target "+url))
}

func TestBenchLoadsTheEnvironmentsClusterOnlyIfATableIsNamed(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "sluice-bench"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "hunter2"))
	t.Setenv(urlVariable, "kafka://alice:hunter2@"+fake.ListenAddrs()[0]+"?auth=plain")
	bench := func(flags ...string) string {
		var output bytes.Buffer
		command := rootCommand()
		command.SetArgs(append([]string{"bench", "--duration=50ms", "--rate=1000"}, flags...))
		command.SetOut(&output)
		command.SetErr(&output)
		require.NoError(t, command.ExecuteContext(t.Context()))
		require.NotContains(t, output.String(), "hunter2")
		return output.String()
	}
	require.Contains(t, bench(), "give --table")
	require.Zero(t, fake.PartitionInfo("sluice-bench", 0).HighWatermark)
	require.Contains(t, bench("--table=sluice-bench"), "using kafka://"+fake.ListenAddrs()[0]+" from $SLUICE_URL")
	require.Positive(t, fake.PartitionInfo("sluice-bench", 0).HighWatermark)
}

func TestHBaseIsToldTheUserWithoutALogin(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	greeting := make(chan []byte, 1)
	go func() {
		defer close(greeting)
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			var start struct {
				Preamble   [6]byte
				HeaderSize uint32
			}
			_ = binary.Read(conn, binary.BigEndian, &start) // a failure leaves the greeting empty
			header, _ := io.ReadAll(io.LimitReader(conn, int64(start.HeaderSize)))
			greeting <- header
			listener.Close()
		}
	}()
	require.ErrorContains(t, putLine(t, "--user alice --target hbase://"+listener.Addr().String()), "cannot connect")
	require.Contains(t, string(<-greeting), "alice")
}

func TestKafkaOptionsReachTheBroker(t *testing.T) {
	fake := kafkatest.Start(t)
	fake.Watch(kmsg.Produce)
	require.NoError(t, putLine(t, "--target kafka://"+fake.ListenAddrs()[0]+" --create --compression zstd --acks 1"))
	request := fake.Requests(kmsg.Produce)[0].Request.(*kmsg.ProduceRequest)
	require.EqualValues(t, 1, request.Acks)
	require.EqualValues(t, 4, kafkatest.Exchange{Request: request}.Batches(t)[0].Attributes)
}
