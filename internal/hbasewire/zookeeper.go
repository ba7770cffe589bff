package hbasewire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	zooKeeperSession = 10 * time.Second
	maxZNode         = 1 << 20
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
	return z.roster.ask(ctx, func(ctx context.Context, addr string) (string, error) {
		data, err := getZNode(ctx, addr, node)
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
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	conn, _, err := zk.Connect([]string{socket.RemoteAddr().String()}, zooKeeperSession,
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) { return socket, nil }),
		zk.WithMaxBufferSize(maxZNode), zk.WithMaxConnBufferSize(4<<10), zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	data, _, err := conn.Get(node)
	if err != nil {
		go conn.Close() // on a broken connection it waits a second for nothing
		return nil, cmp.Or(ctx.Err(), err)
	}
	conn.Close()
	return data, nil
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
