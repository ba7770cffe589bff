package kafkawire_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// A recording is a socket that plays back bytes and drops what it is sent.
type recording struct {
	net.Conn
	answers io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.answers.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
func (recording) Close() error                 { return nil }

func dialRecording(ctx context.Context, answers []byte, mechanism sasl.Mechanism) (*kafkawire.Conn, error) {
	return kafkawire.Dialer{SASL: mechanism, Connect: func(context.Context, string, string) (net.Conn, error) {
		return recording{answers: bytes.NewReader(answers)}, nil
	}}.Dial(ctx, "broker.invalid:1")
}

// loginAndMetadata is a broker's half of a dial with PLAIN, and of one lookup.
func loginAndMetadata() (frames []byte) {
	versions := &kmsg.ApiVersionsResponse{Version: 2}
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Metadata, kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: 12})
	}
	for i, resp := range []kmsg.Response{
		versions,
		&kmsg.SASLHandshakeResponse{Version: 1, SupportedMechanisms: []string{"PLAIN"}},
		&kmsg.SASLAuthenticateResponse{Version: 2, SessionLifetimeMillis: 3_600_000},
		&kmsg.MetadataResponse{Version: 12, ThrottleMillis: 5, Brokers: []kmsg.MetadataResponseBroker{{Host: "b", Port: 1}}},
	} {
		frame := kbin.AppendInt32(nil, int32(i+1))
		if resp.IsFlexible() {
			frame = append(frame, 0)
		}
		frames = kbin.AppendBytes(frames, resp.AppendTo(frame))
	}
	return frames
}

func FuzzDialAndCall(f *testing.F) {
	login := plain.Auth{User: "u", Pass: "p"}.AsMechanism()
	conn, err := dialRecording(f.Context(), loginAndMetadata(), login)
	require.NoError(f, err)
	_, err = metadata(f.Context(), conn)
	require.NoError(f, err, "the seed must get to the end")

	f.Add(loginAndMetadata())
	f.Add([]byte("\x15\x03\x03\x00\x02\x02\x50"))
	f.Fuzz(func(t *testing.T, answers []byte) {
		conn, err := dialRecording(t.Context(), answers, login)
		if err != nil {
			return
		}
		if resp, err := metadata(t.Context(), conn); err == nil {
			require.True(t, resp.Version >= 5 && resp.Version <= 13 && conn.Throttle() >= 0)
		}
		for _, rest, err := conn.ReadFrame(); err == nil; _, rest, err = conn.ReadFrame() {
			require.Less(t, len(rest), len(answers))
		}
	})
}

// silentKDC is Kerberos that waits for a ticket, whatever its context says.
type silentKDC struct{ timeout time.Duration }

func (silentKDC) Name() string { return "GSSAPI" }

func (k silentKDC) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	time.Sleep(k.timeout)
	return nil, nil, io.EOF
}

func TestASilentKDCYieldsToTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		kdc, began := silentKDC{time.Minute}, time.Now()
		_, err := dialRecording(ctx, loginAndMetadata(), kdc)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, kafkawire.ErrCredentials)
		require.Equal(t, time.Second, time.Since(began))
		time.Sleep(kdc.timeout)
	})
}
