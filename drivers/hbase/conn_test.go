package hbase

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

func TestClosingResetsAConnectionOnlyIfACallIsUnanswered(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	for _, unanswered := range []bool{false, true} {
		near, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		far, err := listener.Accept()
		require.NoError(t, err)
		c := newConn(hbasewire.NewConn(near), defaults, 0)
		if unanswered {
			require.NoError(t, (&drivertest.Conn{Conn: c}).Send(requestOf(&messages.Record{Key: []byte("row"), Value: []byte("v")})))
		}
		require.NoError(t, c.Close())
		_, err = io.ReadAll(far)
		require.Equal(t, unanswered, err != nil, "a reset is an error to the reader: %v", err)
		require.NoError(t, far.Close())
	}
}
