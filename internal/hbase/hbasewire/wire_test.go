package hbasewire

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/network/frame"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAFramePastTheLimitIsRefusedUnread(t *testing.T) {
	_, err := (&Conn{in: bytes.NewReader(binary.BigEndian.AppendUint32(nil, MaxFrame+1))}).Receive()
	require.ErrorIs(t, err, ErrMalformed)
}

func TestASilentSeedLeavesTimeForTheNextAndThenGoesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		r, began := roster{seeds: []string{"silent", "alive"}}, time.Now()
		for range 2 {
			answer, err := r.ask(ctx, func(ctx context.Context, addr string) (string, error) {
				if addr == "silent" {
					<-ctx.Done()
				}
				return addr, ctx.Err()
			})
			require.NoError(t, err)
			require.Equal(t, "alive", answer)
			require.Equal(t, time.Second, time.Since(began))
		}
	})
}

func TestAnInlineCellIsReadUnlessItIsTooSmallToBeOne(t *testing.T) {
	var d Decoder
	least := Message{}.Text(1, "r").Text(2, "f").Text(3, "").Uint(4, 0).Uint(5, uint64(PutCell)).Text(6, "")
	cells := d.Result(nil, d.Open(Message{}.Bytes(1, least)), nil)
	require.NoError(t, d.Err)
	require.Equal(t, []Cell{{Row: []byte("r"), Family: []byte("f"), Qualifier: []byte{}, Value: []byte{}}}, cells)

	require.Zero(t, cap(d.Result(nil, d.Open(bytes.Repeat(Message{}.Bytes(1, nil), 1000)), nil)))
	require.ErrorIs(t, d.Err, ErrMalformed)
}

func metaReply(rows ...Message) (reply Reply) {
	var body Message
	for _, info := range rows {
		for _, c := range [][2]string{{"regioninfo", protobufMagic + string(info)}, {"server", "::1:16020"}, {"serverstartcode", "12345678"}} {
			reply.Cells = append(reply.Cells.AppendKey([]byte("t,,1.hash."), "info", c[0], 1, PutCell, len(c[1])), c[1]...)
		}
		body = body.Uint(1, 3)
	}
	reply.Body = body
	return reply
}

func span(start, end string) Message { return Message{}.Text(3, start).Text(4, end) }

func TestOnlyLiveRegionsAreReadFromMetaAndNoneOverlap(t *testing.T) {
	const offline, split = 5, 6
	regions, err := readRegions(metaReply(span("m", ""), span("g", "z"), span("f", "m").Bool(offline, true), span("", "f").Bool(split, true), span("", "c")))
	require.NoError(t, err)
	var got []string
	for _, r := range regions {
		got = append(got, string(r.Start)+"-"+string(r.End)+" "+r.Server)
	}
	require.Equal(t, []string{"-c [::1]:16020", "f-m ", "m- [::1]:16020"}, got)
}

func FuzzReply(f *testing.F) {
	meta := metaReply(span("m", ""), span("", "m"))
	f.Add(slices.Concat(protowire.AppendBytes(protowire.AppendBytes(nil, Message{}.Uint(1, 1)), meta.Body), []byte(meta.Cells)))
	f.Add(protowire.AppendBytes(nil, Message{}.Uint(1, 1<<32-1).Bytes(2, Message{}.Text(1, "x.Refusal"))))
	f.Fuzz(func(t *testing.T, data []byte) {
		reply, err := parseReply(data)
		if err != nil {
			return
		}
		_, _ = readDisabled(reply)
		_, _ = readMetaLocation(reply.Body)
		regions, _ := readRegions(reply)
		for i := 1; i < len(regions); i++ {
			require.True(t, regions[i-1].below(regions[i]))
		}
	})
}

func FuzzZNode(f *testing.F) {
	f.Add(append([]byte("\xff\x00\x00\x00\x02idPBUF"), Message{}.Bytes(1, Message{}.Text(1, "host").Uint(2, 16020))...))
	f.Fuzz(func(t *testing.T, data []byte) {
		server, err := readZNode(data)
		require.Equal(t, err == nil, server != "")
	})
}

var sessionKey = types.EncryptionKey{KeyType: crypto.Aes128CtsHmacSha96{}.GetETypeID(), KeyValue: []byte("sixteen byte key")}

func newSession() *gssContext {
	return &gssContext{key: sessionKey.KeyValue, cipher: crypto.Aes128CtsHmacSha96{}}
}

// signedByServer makes a token with gokrb5's own code for that.
func signedByServer(t testing.TB, sequence uint64, data string) []byte {
	token := gssapi.WrapToken{Flags: fromAcceptor, EC: 12, SndSeqNum: sequence, Payload: []byte(data)}
	require.NoError(t, token.SetCheckSum(sessionKey, keyusage.GSSAPI_ACCEPTOR_SEAL))
	encoded, err := token.Marshal()
	require.NoError(t, err)
	return encoded
}

func TestAnAlteredReplayedOrUnsealedTokenIsRefused(t *testing.T) {
	first, second := signedByServer(t, 7, "one "), signedByServer(t, 8, "two")
	altered := slices.Clone(second)
	altered[wrapHeaderSize] ^= 1
	read := func(seal bool, next []byte) (string, error) {
		data, err := io.ReadAll(&protected{in: bytes.NewReader(frame.Append(frame.Append(nil, first), next)), gss: newSession(), seal: seal})
		return string(data), err
	}
	data, err := read(false, second)
	require.NoError(t, err)
	require.Equal(t, "one two", data)
	for _, bad := range [][]byte{altered, first} {
		_, err = read(false, bad)
		require.ErrorIs(t, err, errForged)
	}
	_, err = read(true, second)
	require.ErrorIs(t, err, errForged)
}

func FuzzHandshake(f *testing.F) {
	f.Add(frame.Append(make([]byte, 4), signedByServer(f, 0, "\x07\x01\x00\x00")))
	f.Add(frame.Append(make([]byte, 4), append([]byte(wrapID+"\x03\xff"), make([]byte, 60)...)))
	f.Add(frame.Append(frame.Append([]byte{0, 0, 0, 1}, []byte("x.SaslException")), []byte("no")))
	f.Fuzz(func(t *testing.T, data []byte) {
		token, err := readChallenge(bytes.NewReader(data))
		if err != nil {
			return
		}
		if level, chunk, err := choose(token, Integrity); err == nil {
			require.True(t, level >= Integrity && chunk > 0)
		}
		if offer, err := newSession().unwrap(token, false); err == nil {
			require.Equal(t, "\x07\x01\x00\x00", string(offer), "nothing else was signed")
		}
	})
}
