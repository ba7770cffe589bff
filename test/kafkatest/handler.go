package kafkatest

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Handler answers one request, as a broker does. It returns nil to hang up.
type Handler func(Call) kmsg.Response

// A Call is a request to the broker at Addr. Bytes is its size on the wire.
type Call struct {
	Addr    string
	Bytes   int
	Request kmsg.Request
}

// socketRequests is how many requests a connection takes in before its client's writes block.
const socketRequests = 8

// Serve returns a dial hook whose connections are in memory and answered by handle. Like a broker, each serves
// one request at a time, and goes on to those that have already arrived even if the client has left.
// Call it before opening the client.
func Serve(t testing.TB, handle Handler) DialFunc {
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	return func(_ context.Context, _, addr string) (net.Conn, error) {
		near, client := net.Pipe()
		arrived := make(chan []byte, socketRequests)
		serving.Go(func() {
			defer close(arrived)
			for frame, err := readFrame(client); err == nil; frame, err = readFrame(client) {
				arrived <- frame
			}
		})
		serving.Go(func() {
			for frame := range arrived {
				req, id, _ := decodeRequest(t, frame)
				resp := handle(Call{addr, len(frame), req})
				if resp == nil {
					break
				}
				_, _ = client.Write(encodeResponse(resp, id)) // the client may have left
			}
			client.Close()
			for range arrived {
			}
		})
		return near, nil
	}
}

// Forward returns a Handler that puts each request to the broker that dial reaches, on a connection of its own.
func Forward(t testing.TB, dial DialFunc) Handler {
	return func(call Call) kmsg.Response {
		broker, err := dial(context.Background(), "tcp", call.Addr)
		if err != nil {
			return nil
		}
		defer broker.Close()
		if _, err := broker.Write(kmsg.NewRequestFormatter().AppendRequest(nil, call.Request, 1)); err != nil {
			return nil
		}
		frame, err := readFrame(broker)
		if err != nil {
			return nil
		}
		return decodeResponse(t, frame, call.Request)
	}
}

func decodeRequest(t testing.TB, frame []byte) (req kmsg.Request, id int32, clientID string) {
	header := kbin.Reader{Src: frame[4:]}
	req = kmsg.RequestForKey(header.Int16())
	req.SetVersion(header.Int16())
	id, clientID = header.Int32(), header.String()
	if req.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	assert.NoError(t, req.ReadFrom(header.Src))
	return req, id, clientID
}

func decodeResponse(t testing.TB, frame []byte, req kmsg.Request) kmsg.Response {
	resp, header := req.ResponseKind(), kbin.Reader{Src: frame[8:]}
	if hasHeaderTags(resp) {
		kmsg.SkipTags(&header)
	}
	assert.NoError(t, resp.ReadFrom(header.Src))
	return resp
}

func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}

func encodeResponse(resp kmsg.Response, id int32) []byte {
	frame := kbin.AppendInt32(make([]byte, 4), id)
	if hasHeaderTags(resp) {
		frame = append(frame, 0) // no tags
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
