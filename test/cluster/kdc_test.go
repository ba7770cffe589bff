//go:build clusters

package cluster_test

import (
	"testing"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/test/cluster"
)

func TestTheKDCGivesServiceTicketsForAKeytabAPasswordAndATicketCache(t *testing.T) {
	kdc, err := cluster.StartKDC(t.Context(), "alice", "service/127.0.0.1")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kdc.Close()) })
	conf, err := config.Load(kdc.ConfigFile())
	require.NoError(t, err)
	keys, err := keytab.Load(kdc.Keytab("alice"))
	require.NoError(t, err)
	cache, err := credentials.LoadCCache(kdc.TicketCache("alice"))
	require.NoError(t, err)
	cached, err := client.NewFromCCache(cache, conf)
	require.NoError(t, err)

	for name, alice := range map[string]*client.Client{
		"keytab":   client.NewWithKeytab("alice", cluster.KerberosRealm, keys, conf, client.DisablePAFXFAST(true)),
		"password": client.NewWithPassword("alice", cluster.KerberosRealm, kdc.Password(), conf, client.DisablePAFXFAST(true)),
		"cache":    cached,
	} {
		_, _, err := alice.GetServiceTicket("service/127.0.0.1")
		assert.NoError(t, err, name)
		alice.Destroy()
	}
}
