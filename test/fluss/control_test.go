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
	"github.com/sluice/sluice/internal/fluss/flusswire"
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

func openWithin(t *testing.T, timeout time.Duration, config fluss.Config) driver.Cluster {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	cluster, err := fluss.New(config).Open(ctx, driver.Settings{})
	require.NoError(t, err)
	t.Cleanup(func() { cluster.Close() })
	return cluster
}

func TestThreeSlowSeedsOpenAsSoonAsOneWould(t *testing.T) {
	t.Parallel()
	openWithin(t, 6*time.Second, fluss.Config{Seeds: threeServers(t, 2400*time.Millisecond)})
}

func TestASeedThatStallsLeavesTimeForTheOthers(t *testing.T) {
	const timeout = 4 * time.Second
	for name, api := range map[string]flusswire.API{"greeting": flusswire.APIVersions, "login": flusswire.Authenticate, "metadata": flusswire.GetMetadata} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stalling, healthy := startScript(t, false), startScript(t, false)
			stalling.change(func() { stalling.delays = map[flusswire.API]time.Duration{api: timeout} })
			openWithin(t, timeout, fluss.Config{
				Seeds:       []string{stalling.addr, healthy.addr},
				Credentials: func(context.Context) (string, string, error) { return "user", "secret", nil },
			})
		})
	}
}

func TestASeedWithSpacesAroundItWorks(t *testing.T) {
	openWithin(t, patience, fluss.Config{Seeds: []string{" " + startScript(t, false).addr + " "}})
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
