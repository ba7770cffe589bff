package flusswire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

func TestAVersionIsTheHighestThatBothSpeak(t *testing.T) {
	c := Conn{offered: map[API]versionRange{ProduceLog: {0, 0}, PutKV: {0, 9}, Lookup: {0, 0}, GetMetadata: {1, 2}}}
	for api, want := range map[API]int16{ProduceLog: 0, PutKV: 3} {
		version, err := c.Version(api)
		require.NoError(t, err)
		require.Equal(t, want, version)
	}
	for _, api := range []API{Lookup, GetMetadata, InitWriter} {
		_, err := c.Version(api)
		require.ErrorIs(t, err, ErrUnsupported)
	}
}

func TestAPathIsInTheDefaultDatabaseUnlessItNamesOne(t *testing.T) {
	for name, want := range map[string]Path{"t": {"fluss", "t"}, "_d-1.T_": {"_d-1", "T_"}} {
		path, err := ParsePath(name)
		require.NoError(t, err)
		require.Equal(t, want, path)
	}
	for _, name := range []string{"", ".t", "d.", "a.b.c", "__t", "t$1", "t@", "t[", "é", string(bytes.Repeat([]byte("t"), 201))} {
		_, err := ParsePath(name)
		require.ErrorIs(t, err, ErrName, name)
	}
}

func frameOf(head string, body []byte) []byte {
	return append(append(be.AppendUint32(nil, uint32(len(head)+len(body))), head...), body...)
}

var refusal = Message{}.Int(1, 46).Text(2, "first line\n\tat a.stack.Trace")

func TestAFailedConnectionGivesTheFirstLineOfItsReason(t *testing.T) {
	_, err := NewFrameReader(bytes.NewReader(frameOf("\x02", refusal))).Read()
	require.ErrorIs(t, err, AuthenticateFailed)
	require.EqualError(t, err, `the server ends the connection: AUTHENTICATE (46): "first line"`)
}

func FuzzFrames(f *testing.F) {
	f.Add(append(frameOf("\x00\x00\x00\x00\x01", []byte("body")), frameOf("\x01\x00\x00\x00\x02", refusal)...))
	f.Add(frameOf("\x02", refusal))
	f.Add([]byte("\x07\xff\xff\xff\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewFrameReader(bytes.NewReader(data))
		for answer, err := r.Read(); errors.Join(err, answer.CheckSize()) == nil; answer, err = r.Read() {
			require.Less(t, len(answer.Body), len(data))
		}
		require.LessOrEqual(t, cap(r.buffer), 4*len(data)+4096, "memory was taken on a size's word")
	})
}

func FuzzControlAnswers(f *testing.F) {
	server, leader := Message{}.Int(1, 0).Text(2, "host").Int(3, 9123), Message{}.Int(1, 1).Int(2, 0).Int(4, 3)
	f.Add([]byte(Message{}.Bytes(1, server).Bytes(2, server).Bytes(3, Message{}.Int(2, 7).Bytes(5, leader)).
		Bytes(4, Message{}.Int(1, 7).Text(2, "p").Int(3, 1).Bytes(4, leader).Int(5, 2))))
	f.Add([]byte(Message{}.Bytes(1, Message{}.Int(1, 1016).Int(2, 0).Int(3, 2)).Int(2, 2)))
	f.Add([]byte(Message{}.Int(1, 7).Int(2, 1).Text(3, "{}")))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if _, _, err := decodeVersions(answer); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
		}
		if info, err := DecodeTableInfo(answer); err == nil {
			require.True(t, info.ID >= 0 && info.Schema >= 0)
		}
		if m, err := decodeMetadata(answer); err == nil {
			for _, p := range m.Placements {
				leaders, _ := p.ByBucket(4)
				for i, leader := range leaders {
					require.EqualValues(t, i, leader.Bucket)
				}
			}
		}
	})
}

func TestMetadataWithTooManyBucketsIsRefusedWhileItIsRead(t *testing.T) {
	for placement, leader := range map[protowire.Number]protowire.Number{3: 5, 4: 4} {
		for count, want := range map[int]error{MaxBuckets: nil, MaxBuckets + 1: ErrMalformed} {
			_, err := decodeMetadata(Message{}.Bytes(placement, bytes.Repeat(Message{}.Bytes(leader, nil), count)))
			require.ErrorIs(t, err, want)
		}
	}
}

func TestAPanicInCredentialsClosesTheSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	hungUp := make(chan error, 1)
	go func() {
		socket, err := listener.Accept()
		if err == nil {
			defer socket.Close()
			_ = socket.SetDeadline(time.Now().Add(10 * time.Second))
			_, _ = socket.Read(make([]byte, 1))
			_, _ = socket.Write(frameOf("\x00\x00\x00\x00\x01", Message{}.Int(2, int64(TabletServer))))
			_, err = io.Copy(io.Discard, socket)
		}
		hungUp <- err
	}()
	require.PanicsWithValue(t, "no vault", func() {
		_, _ = Dial(t.Context(), listener.Addr().String(), AnyServer, func(context.Context) (string, string, error) { panic("no vault") })
	})
	require.NoError(t, <-hungUp)
}
