package kafka

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

// shared is what tests have started for all to use.
var shared []func() error

type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	for _, stop := range slices.Backward(shared) {
		if err := stop(); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

// open returns a client that is closed after the test.
func open(t *testing.T, seeds []string, opts ...sluice.Option) *sluice.Client {
	return openWith(t, kafka.Config{Seeds: seeds}, opts...)
}

func openWith(t *testing.T, config kafka.Config, opts ...sluice.Option) *sluice.Client {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := sluice.Open(ctx, kafka.New(config), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(t.Context())) })
	return client
}

func requireApplied(t *testing.T, results ...sluice.Result) {
	t.Helper()
	for _, result := range results {
		require.NoError(t, result.Err)
	}
}
