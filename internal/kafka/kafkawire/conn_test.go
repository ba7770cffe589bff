package kafkawire_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, fake *kafkatest.Fake) *kafkawire.Conn {
	conn, err := kafkawire.Dialer{}.Dial(t.Context(), fake.ListenAddrs()[0])
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func metadata(ctx context.Context, conn *kafkawire.Conn) (*kmsg.MetadataResponse, error) {
	return kafkawire.Call[*kmsg.MetadataResponse](ctx, conn, kmsg.NewPtrMetadataRequest())
}

func TestTheHighestSharedVersionIsSpoken(t *testing.T) {
	for want, versions := range map[int16]*kversion.Versions{7: kversion.V2_1_0(), 12: kversion.V3_9_0(), 13: kversion.V4_1_0()} {
		resp, err := metadata(t.Context(), dial(t, kafkatest.Start(t, kfake.MaxVersions(versions))))
		require.NoError(t, err)
		require.Equal(t, want, resp.Version)
		require.Len(t, resp.Brokers, 1)
	}
}

func TestAnOldBrokerIsRefusedByName(t *testing.T) {
	offersTooLittle := kafkatest.Start(t, kfake.MaxVersions(kversion.V2_0_0()))
	cannotNegotiate := kafkatest.Start(t)
	kafkatest.AnswerOnce(cannotNegotiate, kmsg.ApiVersions, func(resp *kmsg.ApiVersionsResponse) {
		resp.Version, resp.ErrorCode = 0, kerr.UnsupportedVersion.Code
	})
	for _, fake := range []*kafkatest.Fake{offersTooLittle, cannotNegotiate} {
		_, err := kafkawire.Dialer{}.Dial(t.Context(), fake.ListenAddrs()[0])
		require.ErrorIs(t, err, kafkawire.ErrUnsupported)
		require.ErrorContains(t, err, "older than Kafka 2.1")
	}
}

func TestNonsenseIsAnErrorAndCostsLittleMemory(t *testing.T) {
	size := func(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
	for name, c := range map[string]struct {
		spoil func(frame []byte) []byte
		want  error
	}{
		"another protocol":     {func([]byte) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n") }, kafkawire.ErrMalformed},
		"negative size":        {func([]byte) []byte { return size(-1) }, kafkawire.ErrMalformed},
		"no correlation id":    {func([]byte) []byte { return size(0) }, kafkawire.ErrMalformed},
		"size over the limit":  {func([]byte) []byte { return size(kafkawire.MaxFrame + 1) }, kafkawire.ErrMalformed},
		"size that is a lie":   {func([]byte) []byte { return append(size(kafkawire.MaxFrame), 1) }, io.ErrUnexpectedEOF},
		"wrong correlation id": {func(f []byte) []byte { f[7]++; return f }, kafkawire.ErrMalformed},
		"body cut short":       {func(f []byte) []byte { return append(size(12), f[4:16]...) }, kafkawire.ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kafkatest.Start(t)
			conn := dial(t, fake)
			fake.TamperOnce(kmsg.Metadata, func(client net.Conn, frame []byte) {
				_, _ = client.Write(c.spoil(frame))
				client.Close()
			})
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := metadata(t.Context(), conn)
			runtime.ReadMemStats(&after)
			require.ErrorIs(t, err, c.want)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(kafkawire.MaxFrame/8))
		})
	}
}

func TestALargeAnswerArrivesWhole(t *testing.T) {
	fake := kafkatest.Start(t)
	host := strings.Repeat("0123456789", 3000)
	kafkatest.AnswerOnce(fake, kmsg.Metadata, func(resp *kmsg.MetadataResponse) {
		for id := range int32(200) {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: host})
		}
		resp.ThrottleMillis = 1500
	})
	conn := dial(t, fake)
	resp, err := metadata(t.Context(), conn)
	require.NoError(t, err)
	require.Len(t, resp.Brokers, 200)
	require.Equal(t, host, resp.Brokers[199].Host)
	require.Equal(t, 1500*time.Millisecond, conn.Throttle())
}

func TestAnEndedContextInterruptsACall(t *testing.T) {
	fake := kafkatest.Start(t)
	conn := dial(t, fake)
	ctx, cancel := context.WithCancel(t.Context())
	fake.TamperOnce(kmsg.Metadata, func(net.Conn, []byte) { cancel() })
	_, err := metadata(ctx, conn)
	require.ErrorIs(t, err, context.Canceled)
}
