//go:build clusters

package kafka

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBenchWritesAndReadsBackThroughEachLoginAndCodec(t *testing.T) {
	b, binary := realBroker(t), filepath.Join(t.TempDir(), "sluice.exe")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/sluice").CombinedOutput()
	require.NoError(t, err, "%s", output)
	b.setSCRAMPassword(t, user, password)
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(token(time.Hour)+"\n"), 0o600))

	for name, c := range map[string]struct {
		listener string
		flags    []string
	}{
		"mutual TLS":     {"MTLS", []string{"--tls-cert", b.certificate.KeyStoreFile, "--acks", "1"}},
		"PLAIN":          {"SASLTLS", []string{"--auth", "plain", "--user", user, "--compression", "gzip"}},
		"SCRAM-SHA-256":  {"SASLTLS", []string{"--auth", "scram-sha-256", "--user", user, "--compression", "snappy"}},
		"SCRAM-SHA-512":  {"SASLTLS", []string{"--auth", "scram-sha-512", "--user", user, "--compression", "lz4"}},
		"OAUTHBEARER":    {"SASLTLS", []string{"--auth", "oauthbearer", "--secret-file", tokenFile, "--compression", "zstd"}},
		"transactions":   {"SASLTLS", []string{"--auth", "plain", "--user", user, "--atomic", "3"}},
		"a keytab":       {"SASLTLS", []string{"--auth", "kerberos", "--user", user, "--kerberos-keytab", b.kdc.Keytab(user)}},
		"a ticket cache": {"SASLTLS", []string{"--auth", "kerberos", "--idempotent=false"}},
	} {
		t.Run(name, func(t *testing.T) {
			bench := exec.CommandContext(t.Context(), binary, append([]string{
				"bench", "--json", "--create", "--target", "kafka://" + b.ListenerSeeds(c.listener)[0], "--tls-ca", b.certificate.CertFile,
				"--table", newName(), "--buckets", "2", "--rate", "5000", "--duration", "300ms",
			}, c.flags...)...)
			bench.Env = append(os.Environ(), "SLUICE_SECRET="+password, "KRB5_CONFIG="+b.kdc.ConfigFile(), "KRB5CCNAME=FILE:"+b.kdc.TicketCache(user))
			var stderr strings.Builder
			bench.Stderr = &stderr
			output, err := bench.Output()
			require.NoError(t, err, stderr.String())

			var report struct {
				Offered, Applied int
				Lost             *int
			}
			require.NoError(t, json.Unmarshal(output, &report))
			require.Positive(t, report.Applied)
			require.Equal(t, report.Offered, report.Applied)
			require.Equal(t, new(0), report.Lost)
		})
	}
}
