package fluss

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/flusswire"
)

func TestSchemasThatOutlastALookupAreLoadedOverSeveral(t *testing.T) {
	const timeout = time.Second
	s := startScript(t, true)
	s.change(func() {
		s.partitions[retained] = partition{1, 1}
		s.schema, s.delays = 13, map[flusswire.API]time.Duration{flusswire.GetTableSchema: timeout / 10}
	})
	cluster, err := fluss.New(s.config()).Open(t.Context(), driver.Settings{})
	require.NoError(t, err)
	defer cluster.Close()
	requireSuccessOnSomeTry(t, timeout, func(ctx context.Context) error {
		return cluster.Locate(ctx, []driver.Query{{Table: "t", Space: retained}})[0].Err
	})
}

func requireSuccessOnSomeTry(t *testing.T, timeout time.Duration, try func(context.Context) error) {
	t.Helper()
	var err error
	for range 8 {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		err = try(ctx)
		if cancel(); err == nil {
			break
		}
	}
	require.NoError(t, err)
}

// threeServers returns the addresses of servers that each take a while to greet.
func threeServers(t *testing.T, greeting time.Duration) (seeds []string) {
	for range 3 {
		s := startScript(t, false)
		s.change(func() { s.delays = map[flusswire.API]time.Duration{flusswire.APIVersions: greeting} })
		seeds = append(seeds, s.addr)
	}
	return seeds
}

func TestASlowHandshakeGetsTheWholeTimeoutOnALaterTry(t *testing.T) {
	const timeout = time.Second
	control := flusswire.NewControl(threeServers(t, timeout*4/10), nil)
	defer control.Close()
	requireSuccessOnSomeTry(t, timeout, func(ctx context.Context) error {
		_, err := control.Metadata(ctx, nil)
		return err
	})
}

func TestASeedThatStallsOnTheLoginLeavesTimeForTheOthers(t *testing.T) {
	const timeout = 3 * time.Second
	stalling, healthy := startScript(t, false), startScript(t, false)
	stalling.change(func() { stalling.delays = map[flusswire.API]time.Duration{flusswire.Authenticate: timeout} })
	requireSuccessOnSomeTry(t, timeout, func(ctx context.Context) error {
		credentials := func(context.Context) (string, string, error) { return "user", "secret", nil }
		control := flusswire.NewControl([]string{stalling.addr, healthy.addr}, credentials)
		defer control.Close()
		_, err := control.Metadata(ctx, nil)
		return err
	})
}

func TestCredentialsHaveTheWholeTimeout(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	want, _ := ctx.Deadline()
	errNone := errors.New("no credentials")
	control := flusswire.NewControl(threeServers(t, 0), func(ctx context.Context) (string, string, error) {
		deadline, _ := ctx.Deadline()
		assert.Equal(t, want, deadline)
		return "", "", errNone
	})
	defer control.Close()
	_, err := control.Metadata(ctx, nil)
	require.ErrorIs(t, err, errNone)
}

func TestASecretStoreThatIsDownDoesNotPassForAServerThatIs(t *testing.T) {
	_, err := flusswire.Dial(t.Context(), startScript(t, false).addr, flusswire.AnyServer, func(context.Context) (string, string, error) {
		return "", "", syscall.ECONNREFUSED
	})
	require.ErrorContains(t, err, syscall.ECONNREFUSED.Error())
	require.NotErrorIs(t, err, syscall.ECONNREFUSED)
}
