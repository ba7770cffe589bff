package docs

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/spool"
)

func TestTheSpoolPageAddsARecord(t *testing.T) {
	fake, stored := broker(t, "orders")
	ctx, config, record, dir := t.Context(), kafka.Config{Seeds: fake.ListenAddrs()}, &sluice.Record{Table: "orders"}, t.TempDir()
	require.NoError(t, func() error {
		s, err := spool.Open(ctx, kafka.New(config), spool.Config{Dir: dir})
		if err != nil {
			return err
		}
		defer s.Close(context.WithoutCancel(ctx))

		err = s.Add(ctx, record) // The record is on disk, whatever state the cluster is in.
		require.NoError(t, err)
		return s.Flush(ctx)
	}())
	assert.Equal(t, 1, stored())
}

func TestTheTransactionsPageCommitsThreeRecords(t *testing.T) {
	fake, _ := broker(t, "orders")
	ctx, seeds := t.Context(), fake.ListenAddrs()
	debit, credit, audit := &sluice.Record{Table: "orders"}, &sluice.Record{Table: "orders"}, &sluice.Record{Table: "orders"}
	require.NoError(t, func() error {
		client, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: seeds, TransactionalID: "billing-1"}))
		if err != nil {
			return err
		}
		defer client.Close(context.WithoutCancel(ctx))

		results := client.Do(ctx, []*sluice.Record{debit, credit, audit}, sluice.Atomic())
		assert.EqualValues(t, 1, client.Stats().Transactions.Committed)
		assert.EqualValues(t, 2, results[2].Offset)
		return results[2].Err
	}())
}

type groupMember struct{}

func (groupMember) GroupMetadata() (string, int32) { return "member", 0 }

func TestTheTransactionsPageCommitsAnOffset(t *testing.T) {
	ctx := t.Context()
	cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
	require.NoError(t, err)
	defer cluster.Close()
	_, err = cluster.CreateTable("copy", embedded.TableConfig{})
	require.NoError(t, err)
	client, err := sluice.Open(ctx, cluster.TransactionalDriver("relay-1", 0))
	require.NoError(t, err)
	defer client.Close(ctx)
	consumer, outputs, last := groupMember{}, []*sluice.Record{{Table: "copy"}}, kgo.Record{Topic: "orders", Offset: 6}

	member := kafka.Member{Group: "relay"}
	member.ID, member.Generation = consumer.GroupMetadata() // franz-go, right after the poll

	outputs = append(outputs, kafka.Offset(member, last.Topic, last.Partition, last.Offset+1, last.LeaderEpoch))
	results := client.Do(ctx, outputs, sluice.Atomic())

	require.NoError(t, results[0].Err)
	next, _ := cluster.CommittedOffset("relay", "orders", 0)
	assert.EqualValues(t, 7, next)
}
