package hbasewire

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/network/frame"
)

// awaitLibrary gives the library the second that it may take to close a broken connection.
func awaitLibrary(t *testing.T) {
	for giveUp := time.Now().Add(time.Minute); goleak.Find() != nil; {
		require.True(t, time.Now().Before(giveUp), "a goroutine is left")
	}
}

func TestASilentZooKeeperYieldsToTheContext(t *testing.T) {
	defer awaitLibrary(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = NewZooKeeperRegistry([]string{silent.Addr().String()}, "/hbase").Meta(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

// askZooKeeper puts a question to a server that answers each request with the next of these.
func askZooKeeper(t *testing.T, answers ...[]byte) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		for _, answer := range answers {
			_, _ = new(frame.Buffer).Next(socket, maxZooKeeperFrame)
			_, _ = socket.Write(answer)
		}
	}()
	return NewZooKeeperRegistry([]string{listener.Addr().String()}, "/hbase").Meta(t.Context())
}

func TestNonsenseFromZooKeeperIsRefusedBeforeItsLibraryReadsIt(t *testing.T) {
	defer awaitLibrary(t)
	frame := func(data []byte, numbers ...int32) []byte {
		head, err := binary.Append(nil, binary.BigEndian, numbers)
		require.NoError(t, err)
		return frame.Append(nil, slices.Concat(head, data))
	}
	const statBytes = 68
	node := slices.Concat([]byte(protobufMagic), []byte(Message{}.Bytes(1, Message{}.Text(1, "host").Uint(2, 1))))
	greeting := frame(make([]byte, 16), 0, 10_000, 0, 7, 16)
	server, err := askZooKeeper(t, greeting, frame(append(node, make([]byte, statBytes)...), 1, 0, 0, 0, int32(len(node))), frame(nil, 2, 0, 0, 0))
	require.NoError(t, err)
	require.Equal(t, "host:1", server)

	for name, answers := range map[string][][]byte{
		"another protocol":       {[]byte("HTTP/1.1 400 Bad Request\r\n")},
		"no session timeout":     {frame(make([]byte, 16), 0, 0, 0, 7, 16)},
		"a short reply":          {greeting, frame(nil, -1)},
		"a length that is a lie": {greeting, frame(nil, 1, 0, 0, 0, 1<<30)},
		"a length cut short":     {greeting, frame([]byte{1}, 1, 0, 0, 0)},
		"a reply past the limit": {greeting, binary.BigEndian.AppendUint32(nil, maxZooKeeperFrame+1)},
	} {
		_, err := askZooKeeper(t, answers...)
		require.ErrorIs(t, err, ErrMalformed, name)
	}
}
