//go:build clusters

package hbase

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/test/cluster"
)

const (
	// The shared clusters take cells up to maxCell, and cut an answer short after maxAnswer.
	maxCell   = 600 << 10
	maxAnswer = 2 << 20
	// The newer one's clock is ahead of the client's by skew, and the older one's is behind.
	skew = 3 * time.Second
)

// A sharedCluster starts when a test first needs it. Tests use tables of their own, and run one at a time.
type sharedCluster func() (*cluster.HBase, error)

var (
	certificate *cluster.Certificate
	started     []*cluster.HBase

	// The newer one takes both plain text and mutual TLS.
	newer = share(cluster.HBase26, skew, tlsSettings)
	older = share(cluster.HBase25, -skew, func() map[string]string { return map[string]string{} })
)

func tlsSettings() map[string]string {
	return map[string]string{
		"hbase.server.netty.tls.enabled":    "true",
		"hbase.rpc.tls.keystore.location":   certificate.KeyStoreFile,
		"hbase.rpc.tls.truststore.location": certificate.CertFile,
	}
}

func share(version string, clockAhead time.Duration, extra func() map[string]string) sharedCluster {
	return sync.OnceValues(func() (*cluster.HBase, error) {
		settings := extra()
		settings["hbase.server.keyvalue.maxsize"] = fmt.Sprint(maxCell)
		settings["hbase.server.scanner.max.result.size"] = fmt.Sprint(maxAnswer)
		settings["hbase.quota.enabled"] = "true"
		settings["hbase.quota.refresh.period"] = "1000"
		h, err := cluster.StartHBase(context.Background(), cluster.HBaseConfig{Version: version, Settings: settings, ClockAhead: clockAhead})
		if err == nil {
			started = append(started, h)
		}
		return h, err
	})
}

func (c sharedCluster) get(t *testing.T) *cluster.HBase {
	h, err := c()
	require.NoError(t, err)
	return h
}

func onBothVersions(t *testing.T, test func(*testing.T, *cluster.HBase)) {
	t.Run(cluster.HBase26, func(t *testing.T) { test(t, newer.get(t)) })
	t.Run(cluster.HBase25, func(t *testing.T) { test(t, older.get(t)) })
}

// startOwn starts a cluster for a test that needs other settings, or does lasting harm.
func startOwn(t *testing.T, config cluster.HBaseConfig) *cluster.HBase {
	h, err := cluster.StartHBase(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return h
}

type suite struct{ *testing.M }

func (s suite) Run() (code int) {
	dir, err := os.MkdirTemp("", "sluice-certificate-")
	if err == nil {
		defer os.RemoveAll(dir)
		certificate, err = cluster.NewCertificate(dir)
	}
	if err == nil {
		code = s.M.Run()
	}
	for _, h := range started {
		err = errors.Join(err, h.Close())
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }
