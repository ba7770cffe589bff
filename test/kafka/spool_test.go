package kafka

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/spool"
)

// openSpool returns a spool that is closed after the test.
func openSpool(t *testing.T, config kafka.Config, dir string) *spool.Spool {
	s, err := spool.Open(t.Context(), kafka.New(config), spool.Config{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close(context.Background())) })
	return s
}

// requirePaused waits until the spool names the cause, and requires that it has refused nothing.
func requirePaused(t *testing.T, s *spool.Spool, cause string) {
	t.Helper()
	var paused string
	for end := time.Now().Add(20 * time.Second); !strings.Contains(paused, cause); time.Sleep(10 * time.Millisecond) {
		stats := s.Stats().Spool
		require.Zero(t, stats.Refused)
		require.NotEmpty(t, stats.Tables)
		paused = stats.Tables[0].Paused
		require.True(t, time.Now().Before(end), "the pause is %q", paused)
	}
}

func TestRefusedRightsOnlyPauseASpool(t *testing.T) {
	for key, refusal := range map[kmsg.Key]*kerr.Error{
		kmsg.Metadata:       kerr.TopicAuthorizationFailed,
		kmsg.InitProducerID: kerr.ClusterAuthorizationFailed,
		kmsg.Produce:        kerr.TopicAuthorizationFailed,
	} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, setup{})
			fault := s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: -1})
			durable := openSpool(t, kafka.Config{Seeds: s.fake.ListenAddrs()}, t.TempDir())
			require.NoError(t, durable.Add(s.ctx, record("a"), record("b")))
			requirePaused(t, durable, refusal.Message)
			require.NoError(t, durable.Add(s.ctx, record("c")))

			fault.Remove()
			require.NoError(t, durable.Flush(s.ctx))
			s.requireStored("a", "b", "c")
		})
	}
}
