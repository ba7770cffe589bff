package fluss

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
)

// patience bounds a wait, generously enough for a busy machine.
const patience = time.Minute

// stopShared ends the cluster that the tests share, if one was started.
var stopShared = func() error { return nil }

type sharing struct{ m *testing.M }

func (s sharing) Run() int {
	defer func() {
		if err := stopShared(); err != nil {
			panic(fmt.Sprint("stop the cluster: ", err))
		}
	}()
	return s.m.Run()
}

func TestMain(m *testing.M) {
	time.Local = time.FixedZone("", 14*60*60) // the servers keep the machine's zone, and the clients must not rely on theirs
	goleak.VerifyTestMain(sharing{m})
}

// open returns a client that is closed after the test, with whatever it still holds.
func open(t *testing.T, config fluss.Config, opts ...sluice.Option) *sluice.Client {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client, err := sluice.Open(ctx, fluss.New(config), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(t.Context()) })
	return client
}

// apply requires every record to be applied.
func apply(t *testing.T, client *sluice.Client, records ...*sluice.Record) []sluice.Result {
	t.Helper()
	results := client.Do(t.Context(), records)
	for _, result := range results {
		require.NoError(t, result.Err)
	}
	return results
}

func put(table string, fields ...sluice.Field) *sluice.Record {
	return &sluice.Record{Table: table, Fields: fields}
}

func get(table string, fields ...sluice.Field) *sluice.Record {
	return &sluice.Record{Table: table, Op: sluice.Get, Fields: fields}
}

// send returns where the record's result will come.
func send(t *testing.T, client *sluice.Client, r *sluice.Record) <-chan sluice.Result {
	done := make(chan sluice.Result, 1)
	require.NoError(t, client.Send(t.Context(), r, func(result sluice.Result) { done <- result }))
	return done
}

func requireRefused(t *testing.T, result sluice.Result, mention string) {
	t.Helper()
	require.Equal(t, sluice.NotApplied, result.Outcome, mention)
	require.ErrorContains(t, result.Err, mention)
	require.False(t, sluice.Retriable(result.Err), "%v", result.Err)
}
