package contract

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestATableThatWritesCreateIsCreatedAgainAfterItWasLost(t *testing.T) {
	for name, id := range map[string]string{"plain": "", "transactional": "id"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true, AutoCreate: &embedded.TableConfig{}})
				require.NoError(t, err)
				defer cluster.Close()
				client, err := sluice.Open(t.Context(), cluster.TransactionalDriver(id, 0))
				require.NoError(t, err)
				defer func() { require.NoError(t, client.Close(t.Context())) }()

				for range 3 {
					require.NoError(t, client.DoOne(t.Context(), &sluice.Record{Table: "t"}).Err)
					require.EqualValues(t, 1, cluster.Table("t").Counters().Stored)
					cluster.Table("t").Drop()
				}
			})
		})
	}
}
