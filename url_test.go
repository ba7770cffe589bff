package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	_ "github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func openURL(t *testing.T, url string, opts ...sluice.Option) *sluice.Client {
	client, err := sluice.OpenURL(t.Context(), url, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(context.Background()) })
	return client
}

func startOnTCP(t *testing.T) (*embedded.Cluster, string) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, AutoCreate: &embedded.TableConfig{}})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, "embedded://" + strings.Join(cluster.Seeds(), ",")
}

func TestOptionsInCodeWinOverTheURLs(t *testing.T) {
	cluster, url := startOnTCP(t)
	url = " " + url + "/?memory-limit=2MiB&linger=0\r\n"
	assert.EqualValues(t, 3<<20, openURL(t, url, sluice.WithMemoryLimit(3<<20)).Stats().MemoryLimit)
	client := openURL(t, url)
	assert.EqualValues(t, 2<<20, client.Stats().MemoryLimit)
	require.NoError(t, client.DoOne(t.Context(), &sluice.Record{Table: "t", Value: []byte("v")}).Err)
	assert.EqualValues(t, 1, cluster.Counters().Stored)
}

func TestAURLLogsInWithAnyPasswordOrWithAFileThatRotates(t *testing.T) {
	const password = "p@ss/w?rd#1:%+ &é"
	seed := kafkatest.Start(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "alice", password)).ListenAddrs()[0]
	require.NoError(t, openURL(t, "kafka://"+url.UserPassword("alice", password).String()+"@"+seed+"?auth=SCRAM-SHA-256").Ping(t.Context()))

	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, []byte("hunter2"), 0o600))
	client := openURL(t, "kafka://alice@"+seed+"?auth=scram-sha-256&lazy=true&secret-file="+url.PathEscape(file))
	err := client.Ping(t.Context())
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
	require.NoError(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
	assert.Eventually(t, func() bool { return client.Ping(t.Context()) == nil }, time.Minute, 10*time.Millisecond)
}

func TestASecretFromAPipeServesEveryLogin(t *testing.T) {
	seed := kafkatest.Start(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "piped")).ListenAddrs()[0]
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	_, err = w.WriteString("piped\n")
	require.NoError(t, errors.Join(err, w.Close()))
	require.NoError(t, openURL(t, fmt.Sprintf("kafka://alice@%s?auth=plain&secret-file=/dev/fd/%d", seed, r.Fd())).Ping(t.Context()))
}

func TestABadURLIsRefusedByNameAndWithoutItsSecret(t *testing.T) {
	for url, want := range map[string]string{
		" \n":                           "is empty",
		"me:hunter@HOST":                "does not start with embedded:// or fluss://",
		"me:hunter://@HOST":             "does not start with",
		"kafka://HOST?auth=kerberos":    `import _ "github.com/sluice/sluice/drivers/kafka/kerberos"`,
		"kafka://":                      "address 1 of the URL is not host:port",
		"kafka://me:hunter":             "address 1",
		"kafka://me:a@hunter":           "address 1",
		"kafka://HOST,,":                "address 2",
		"kafka://[::1]:1,[::1]:65536":   "address 2",
		"kafka://local host:1":          "address 1",
		"kafka://HOST/hunter":           "takes no path",
		"kafka://hunter:1/hunter@HOST":  "%2F",
		"kafka://me:1?hunter=1@HOST":    "%3F",
		"kafka://me:a@hunter:1/b@HOST":  "%2F",
		"kafka://me:1#hunter@HOST":      "%23",
		"kafka://me:%hunter@HOST":       "%25",
		"kafka://HOST\nSECRET=hunter":   "more than one line",
		"kafka://me:@HOST":              "password is empty",
		"kafka://me:hunter@HOST":        "user needs auth, which is one of plain, scram",
		"kafka://me@HOST?auth=plain":    "needs a secret",
		"kafka://me@HOST?user=you":      "user is given twice",
		"kafka://HOST?auth=hunter":      "auth must be one of",
		"kafka://HOST?lingr=1s":         `Kafka has no setting "lingr"; it has acks, auth,`,
		"kafka://HOST?acks=1&acks=1":    "acks is given twice",
		"kafka://HOST?tls=":             "tls is empty",
		"kafka://HOST?linger=5":         "linger must be a duration",
		"kafka://HOST?linger=-1s":       "linger is out of range",
		"kafka://HOST?memory-limit=1MB": "memory-limit is out of range",
		"embedded://HOST?acks=1":        `the embedded cluster has no setting "acks"`,
		"embedded://:hunter@HOST":       "takes no password",

		"kafka://HOST?password=hu&hunter=2":                  "password is not a setting",
		"kafka://HOST?memory-limit=17179869185GiB":           "memory-limit must be a whole number",
		"kafka://HOST?tls=false&tls-server-name=a":           "tls is false",
		"kafka://me@HOST?auth=plain&secret-file=hunter":      "secret-file cannot be read",
		"kafka://me:hunter@HOST?auth=plain&secret-file=file": "exclude each other",
	} {
		_, err := sluice.OpenURL(t.Context(), strings.ReplaceAll(url, "HOST", "127.0.0.1:1"), sluice.WithLazyConnect())
		if assert.ErrorContains(t, err, want, url) {
			assert.NotContains(t, err.Error(), "hun", url)
		}
	}
}
