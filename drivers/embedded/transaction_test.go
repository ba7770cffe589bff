package embedded_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestAClientWithOnlyTheSeedsMakesAtomicCallsOverTCP(t *testing.T) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, AutoCreate: &embedded.TableConfig{Buckets: 2}})
	require.NoError(t, err)
	defer cluster.Close()
	config := embedded.Config{Seeds: cluster.Seeds()[1:], TransactionalID: "billing"}
	client, err := sluice.Open(t.Context(), embedded.New(config))
	require.NoError(t, err)
	defer client.Close(context.WithoutCancel(t.Context()))

	call := []*sluice.Record{{Table: "debits", Value: []byte("1")}, {Table: "credits", Value: []byte("1")}}
	for _, result := range client.Do(t.Context(), call, sluice.Atomic()) {
		require.NoError(t, result.Err)
		require.Len(t, slices.Collect(cluster.Table(result.Record.Table).Entries()), 1)
	}

	config.TransactionTimeout = -time.Second
	_, err = sluice.Open(t.Context(), embedded.New(config))
	require.ErrorContains(t, err, "TransactionTimeout is -1s")
}
