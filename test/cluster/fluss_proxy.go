package cluster

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/fluss/flusswire"
)

// putKVWithPressure is the first version of PutKv whose sender understands error 72.
const putKVWithPressure = 2

// A FlussProxy stands before the tablet servers and notes each write. For servers
// that lack them, it also gives a 1.0 server's answers for a locked disk and for KV pressure.
type FlussProxy struct {
	locked   atomic.Bool
	pressure atomic.Pointer[float32]

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	writes []FlussWrite
}

// A FlussWrite is a ProduceLog or PutKv request that has been answered.
type FlussWrite struct {
	Server string
	// Sent is when the request began to arrive.
	Sent, Answered time.Time
	// Payload is the size of its batches.
	Payload int
	// Code is the error of the request, or of one of its buckets.
	Code flusswire.Code
	// Pressure is the highest that the answer has.
	Pressure float32
}

func newFlussProxy() *FlussProxy {
	p := new(FlussProxy)
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.SetPressure(0)
	return p
}

// SetPressure adds a pressure below 1 to the answers to PutKv. With 1 it refuses their buckets, and 0 ends both.
func (p *FlussProxy) SetPressure(pressure float32) { p.pressure.Store(&pressure) }

// TakeWrites returns those since the last call, in the order of their answers.
func (p *FlussProxy) TakeWrites() (writes []FlussWrite) {
	p.mu.Lock()
	defer p.mu.Unlock()
	writes, p.writes = p.writes, nil
	return writes
}

func (p *FlussProxy) close() {
	p.stop()
	p.running.Wait()
}

// listen returns the address of a new listener that leads to server.
func (p *FlussProxy) listen(server string) (string, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(p.ctx, func() { listener.Close() })
	p.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.running.Go(func() { p.relay(client, server) })
		}
	})
	return listener.Addr().String(), nil
}

// A flussRelay is one client's connection through the proxy.
type flussRelay struct {
	*FlussProxy
	client, server net.Conn
	pending        sync.Map // flussRequest by id
}

type flussRequest struct {
	api flusswire.API
	FlussWrite
}

func (p *FlussProxy) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(p.ctx, func() { client.Close() })()
	r := &flussRelay{FlussProxy: p, client: client, server: server}
	p.running.Go(func() {
		defer client.Close()
		eachFlussFrame(server, func(frame []byte, _ time.Time) { r.answer(frame) })
	})
	eachFlussFrame(client, r.request)
}

// eachFlussFrame passes on each frame, with its size, until the connection ends.
func eachFlussFrame(conn net.Conn, take func(frame []byte, began time.Time)) {
	input := bufio.NewReader(conn)
	var frame []byte
	for size, err := input.Peek(4); err == nil; size, err = input.Peek(4) {
		began, whole := time.Now(), 4+int(binary.BigEndian.Uint32(size))
		frame = slices.Grow(frame[:0], whole)[:whole]
		if _, err := io.ReadFull(input, frame); err == nil {
			take(frame, began)
		}
	}
}

const (
	flussRequestHead, flussAnswerHead = 12, 9
	flussSuccess, flussFailure        = 0, 1
)

// FlussAnswer frames the answer to a request: a success, or a failure of the whole request if code is not 0.
func FlussAnswer(id uint32, code flusswire.Code, body []byte) []byte {
	kind := byte(flussSuccess)
	if code != 0 {
		kind, body = flussFailure, flusswire.Message{}.Int(1, int64(code)).Bytes(2, body)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(flussAnswerHead-4+len(body)))
	return append(binary.BigEndian.AppendUint32(append(frame, kind), id), body...)
}

var flussBucketsField = map[flusswire.API]protowire.Number{flusswire.ProduceLog: 4, flusswire.PutKV: 5}

func (r *flussRelay) request(frame []byte, began time.Time) {
	api, id := flusswire.API(binary.BigEndian.Uint16(frame[4:])), binary.BigEndian.Uint32(frame[8:])
	request := flussRequest{api, FlussWrite{Server: r.server.RemoteAddr().String(), Sent: began}}
	var refusals flusswire.Message
	for bucket := range new(flusswire.Decoder).Fields(frame[flussRequestHead:]) {
		if bucket.Number != flussBucketsField[api] {
			continue
		}
		var refusal flusswire.Message
		for f := range bucket.Fields() {
			switch f.Number {
			case 1, 2:
				refusal = refusal.Int(f.Number, f.Int())
			case 3:
				request.Payload += len(f.Bytes())
			}
		}
		refusals = refusals.Bytes(1, refusal.Int(3, int64(flusswire.StorageBackpressure)).Text(4, "Write rejected: flush budget exceeded"))
	}
	r.pending.Store(id, request)

	switch {
	case flussBucketsField[api] != 0 && r.locked.Load():
		r.answer(FlussAnswer(id, flusswire.DiskWriteLocked, []byte("TabletServer has rejected writes because the data disk usage reached its limit.")))
	case api == flusswire.PutKV && *r.pressure.Load() == 1:
		r.answer(FlussAnswer(id, 0, refusals))
	default:
		_, _ = r.server.Write(frame) // the reader notices a broken connection
	}
}

func (r *flussRelay) answer(frame []byte) {
	kind, id, body := frame[4], binary.BigEndian.Uint32(frame[5:]), frame[flussAnswerHead:]
	if pending, found := r.pending.LoadAndDelete(id); found {
		request, pressure := pending.(flussRequest), *r.pressure.Load()
		switch {
		case kind != flussSuccess:
		case request.api == flusswire.APIVersions:
			body = withPressureVersion(body)
			frame = FlussAnswer(id, 0, body)
		case request.api == flusswire.PutKV && pressure > 0 && pressure < 1:
			body = withPressure(body, pressure)
			frame = FlussAnswer(id, 0, body)
		}
		if flussBucketsField[request.api] != 0 {
			r.note(request, kind, body)
		}
	}
	_, _ = r.client.Write(frame)
}

// withPressureVersion raises the newest version of PutKv, which a server that lacks it ignores.
func withPressureVersion(answer []byte) (raised flusswire.Message) {
	for f := range new(flusswire.Decoder).Fields(answer) {
		if f.Number != 1 {
			raised = raised.Int(f.Number, f.Int())
			continue
		}
		values := map[protowire.Number]int64{}
		for f := range f.Fields() {
			values[f.Number] = f.Int()
		}
		if values[1] == int64(flusswire.PutKV) {
			values[3] = max(values[3], putKVWithPressure)
		}
		raised = raised.Bytes(1, flusswire.Message{}.Int(1, values[1]).Int(2, values[2]).Int(3, values[3]))
	}
	return raised
}

func withPressure(answer []byte, pressure float32) (changed flusswire.Message) {
	for bucket := range new(flusswire.Decoder).Fields(answer) {
		changed = changed.Bytes(1, flusswire.Message(slices.Clone(bucket.Bytes())).Float(6, pressure))
	}
	return changed
}

func (p *FlussProxy) note(request flussRequest, kind byte, answer []byte) {
	write := request.FlussWrite
	write.Answered = time.Now()
	for top := range new(flusswire.Decoder).Fields(answer) {
		if kind != flussSuccess {
			write.Code = flusswire.Code(top.Int32())
			break
		}
		for f := range top.Fields() {
			switch {
			case f.Number == 3 && write.Code != flusswire.StorageBackpressure:
				write.Code = flusswire.Code(f.Int32())
			case f.Number == 6 && request.api == flusswire.PutKV:
				write.Pressure = max(write.Pressure, f.Float())
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes = append(p.writes, write)
}
