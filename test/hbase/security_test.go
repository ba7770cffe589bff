//go:build clusters

package hbase

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
)

// requireAccess writes and reads more than one Kerberos token or TLS record holds.
func requireAccess(t *testing.T, config hbase.Config) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	table, err := createTable(ctx, config, "", hbaseadmin.Schema{})
	require.NoError(t, err)
	client, err := sluice.Open(ctx, hbase.New(config))
	require.NoError(t, err)
	defer client.Close(ctx)
	for _, value := range []string{"small", strings.Repeat("large", 50_000)} {
		put := &sluice.Record{Table: table, Key: []byte("row"), Value: []byte(value)}
		require.NoError(t, client.DoOne(ctx, put).Err)
		got := client.DoOne(ctx, &sluice.Record{Table: table, Op: sluice.Get, Key: put.Key})
		require.NoError(t, got.Err)
		require.Equal(t, put.Value, got.Value)
	}
}

func requireRefusal(t *testing.T, config hbase.Config, cause string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := sluice.Open(ctx, hbase.New(config))
	require.ErrorContains(t, err, cause)
	t.Log(err)
}

func TestMutualTLSNeedsATrustedCertificateOnBothSides(t *testing.T) {
	h := newer.get(t)
	requireAccess(t, hbase.Config{Seeds: h.Seeds(), TLS: certificate.MutualTLS()})

	stranger, err := cluster.NewCertificate(t.TempDir())
	require.NoError(t, err)
	impostor := certificate.TLS()
	impostor.Certificates = stranger.MutualTLS().Certificates
	for cause, config := range map[string]*tls.Config{"unknown authority": stranger.MutualTLS(), "tls: ": impostor, "certificate": certificate.TLS()} {
		requireRefusal(t, hbase.Config{Seeds: h.Seeds(), TLS: config}, cause)
		requireRefusal(t, hbase.Config{ZooKeeper: h.ZooKeeper(), TLS: config}, cause)
	}
}

func TestKerberos(t *testing.T) {
	const service = "hbase/127.0.0.1"
	kdc, err := cluster.StartKDC(t.Context(), "alice", "bob", service, "other/127.0.0.1")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, kdc.Close()) })
	alice := hbase.Kerberos{Config: kdc.ConfigFile(), Keytab: kdc.Keytab("alice")}

	// The client takes the most that is on offer, so each level needs a cluster.
	secured := func(t *testing.T, version, protection string) *cluster.HBase {
		settings := tlsSettings()
		settings["hbase.server.netty.tls.client.auth.mode"] = "NONE"
		settings["hbase.rpc.protection"] = protection
		settings["hadoop.security.authentication"], settings["hbase.security.authentication"] = "kerberos", "kerberos"
		for _, role := range []string{"hbase.master", "hbase.regionserver"} {
			settings[role+".keytab.file"], settings[role+".kerberos.principal"] = kdc.Keytab(service), service+"@"+cluster.KerberosRealm
		}
		return startOwn(t, cluster.HBaseConfig{
			Version: version, RegionServers: 1, Settings: settings, JavaOpts: []string{"-Djava.security.krb5.conf=" + kdc.ConfigFile()},
		})
	}
	with := func(h *cluster.HBase, change func(*hbase.Kerberos)) hbase.Config {
		login := alice
		change(&login)
		return hbase.Config{Seeds: h.Seeds(), Kerberos: &login}
	}

	t.Run("with privacy", func(t *testing.T) {
		h := secured(t, cluster.HBase26, "authentication,integrity,privacy")
		seeds, keytab := h.Seeds(), alice.Keytab
		config := hbase.Config{Seeds: seeds, Kerberos: &hbase.Kerberos{Keytab: keytab, Protection: hbase.Privacy}}
		config.Kerberos.Config = alice.Config
		requireAccess(t, config)
	})

	t.Run("with integrity", func(t *testing.T) {
		h := secured(t, cluster.HBase25, "integrity")
		requireAccess(t, with(h, func(k *hbase.Kerberos) { k.Protection = hbase.Integrity }))
		requireRefusal(t, with(h, func(k *hbase.Kerberos) { k.Protection = hbase.Privacy }), "less protection than privacy")
	})

	t.Run("with authentication alone", func(t *testing.T) {
		h := secured(t, cluster.HBase26, "authentication")
		requireAccess(t, hbase.Config{ZooKeeper: h.ZooKeeper(), Kerberos: &alice})
		requireAccess(t, hbase.Config{Seeds: h.Seeds(), Kerberos: &alice, TLS: certificate.TLS()})

		requireRefusal(t, hbase.Config{Seeds: h.Seeds()}, "AccessDeniedException")
		requireRefusal(t, hbase.Config{ZooKeeper: h.ZooKeeper()}, "AccessDeniedException")
		requireRefusal(t, with(h, func(k *hbase.Kerberos) { k.Principal = "bob" }), "keytab")
		requireRefusal(t, with(h, func(k *hbase.Kerberos) { k.Service = "absent/_HOST" }), "absent/127.0.0.1")
		requireRefusal(t, with(h, func(k *hbase.Kerberos) { k.Service = "other/_HOST" }), "GSS initiate failed")
		requireRefusal(t, with(h, func(k *hbase.Kerberos) { k.Keytab = kdc.ConfigFile() }), "not a keytab")

		t.Run("with a byte-order mark before its config", func(t *testing.T) {
			text, err := os.ReadFile(kdc.ConfigFile())
			require.NoError(t, err)
			marked := filepath.Join(t.TempDir(), "krb5.conf")
			require.NoError(t, os.WriteFile(marked, append([]byte("\ufeff"), text...), 0o600))
			requireAccess(t, with(h, func(k *hbase.Kerberos) { k.Config = marked }))
		})

		t.Run("from a ticket cache, which each connection reads afresh", func(t *testing.T) {
			ticket, err := os.ReadFile(kdc.TicketCache("alice"))
			require.NoError(t, err)
			cache := filepath.Join(t.TempDir(), "cache")
			require.NoError(t, os.WriteFile(cache, ticket, 0o600))
			config := with(h, func(k *hbase.Kerberos) { k.Keytab, k.Cache = "", cache })
			table, err := createTable(t.Context(), config, "", hbaseadmin.Schema{})
			require.NoError(t, err)
			client, err := sluice.Open(t.Context(), hbase.New(config))
			require.NoError(t, err)
			defer client.Close(t.Context())

			require.NoError(t, os.WriteFile(cache, ticket[:20], 0o600))
			put := &sluice.Record{Table: table, Key: []byte("row"), Value: []byte("x"), Deadline: time.Now().Add(2 * time.Second)}
			require.ErrorContains(t, client.DoOne(t.Context(), put).Err, "ticket cache")
			require.NoError(t, os.WriteFile(cache, ticket, 0o600))
			put.Deadline = time.Time{}
			require.NoError(t, client.DoOne(t.Context(), put).Err)
		})
	})

	t.Run("is not given up for a server that lacks it", func(t *testing.T) {
		requireRefusal(t, hbase.Config{Seeds: newer.get(t).Seeds(), Kerberos: &alice}, "asks for simple authentication")
	})
}
