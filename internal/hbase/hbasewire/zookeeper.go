package hbasewire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/network/frame"
)

const (
	zooKeeperSession  = 10 * time.Second
	maxZooKeeperFrame = 1 << 20
	// protobufMagic comes before a message that is stored, as opposed to sent.
	protobufMagic = "PBUF"
)

// NewZooKeeperRegistry returns the registry that a cluster keeps under the node parent.
// It holds no session between questions.
func NewZooKeeperRegistry(quorum []string, parent string) Registry {
	return &zooKeeper{roster: roster{seeds: quorum}, parent: parent}
}

type zooKeeper struct {
	roster roster
	parent string
}

func (z *zooKeeper) Meta(ctx context.Context) (string, error) {
	return z.ask(ctx, "meta-region-server")
}

func (z *zooKeeper) Master(ctx context.Context) (string, error) { return z.ask(ctx, "master") }

func (z *zooKeeper) ask(ctx context.Context, name string) (string, error) {
	node := path.Join(z.parent, name)
	return z.roster.askResolved(ctx, func(ctx context.Context, _, resolved string) (string, error) {
		data, err := getZNode(ctx, resolved, node)
		if err != nil {
			return "", fmt.Errorf("read %s: %w", node, err)
		}
		return readZNode(data)
	})
}

func getZNode(ctx context.Context, addr, node string) ([]byte, error) {
	// Dialling here keeps the cause of a failure, which the library would only log.
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	checked := &checkedSocket{Conn: socket, refuse: refuse}
	conn, _, err := zk.Connect([]string{socket.RemoteAddr().String()}, zooKeeperSession,
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) { return checked, nil }),
		zk.WithMaxBufferSize(maxZooKeeperFrame), zk.WithMaxConnBufferSize(4<<10), zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	data, _, err := conn.Get(node)
	if err != nil {
		go conn.Close() // on a broken connection it waits a second for nothing
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	conn.Close()
	return data, nil
}

// A checkedSocket passes only valid frames to the ZooKeeper library. That library allocates whatever length a
// greeting or a node states, and a short frame or a session without a timeout makes it panic on its own goroutine.
type checkedSocket struct {
	net.Conn
	refuse  context.CancelCauseFunc
	greeted bool
	unread  []byte
}

func (s *checkedSocket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		data, err := new(frame.Buffer).Next(s.Conn, maxZooKeeperFrame)
		if err == nil && !validFrame(data, s.greeted) {
			err = fmt.Errorf("%w: it is not ZooKeeper's", ErrMalformed)
		}
		if errors.Is(err, ErrMalformed) {
			s.refuse(err)
		}
		if err != nil {
			return 0, err
		}
		s.greeted, s.unread = true, frame.Append(nil, data)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// validFrame checks a greeting or a reply. Both have 16 bytes, and then any data after its length.
func validFrame(data []byte, greeted bool) bool {
	const timeoutAt, headSize = 4, 16
	intAt := func(i int) int { return int(int32(binary.BigEndian.Uint32(data[i:]))) }
	sized := len(data) == headSize || len(data) >= headSize+4 && intAt(headSize) < len(data)
	return sized && (greeted || intAt(timeoutAt) > 0)
}

// readZNode returns the server that a node names, after a prefix that says who wrote it.
func readZNode(data []byte) (string, error) {
	const prefixMagic, prefixHead = 0xff, 5
	if len(data) == 0 {
		return "", errUnassigned
	}
	if len(data) >= prefixHead && data[0] == prefixMagic {
		data = data[min(prefixHead+int(binary.BigEndian.Uint32(data[1:])), len(data)):]
	}
	message, found := bytes.CutPrefix(data, []byte(protobufMagic))
	if !found {
		return "", fmt.Errorf("%w: the node is not HBase's", ErrMalformed)
	}
	return readFirstServer(message)
}
