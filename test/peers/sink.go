package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A sink is a Kafka broker that acknowledges everything and stores nothing,
// so that the client is what is measured. Topic "pN-D" has N partitions, and writes to it are answered after D.
type sink struct {
	port    int32
	records atomic.Int64
}

func topicFor(l load) string { return fmt.Sprintf("p%d-%v", l.Partitions, l.RoundTrip) }

func parseTopic(name string) (partitions int, delay time.Duration) {
	count, after, _ := strings.Cut(strings.TrimPrefix(name, "p"), "-")
	partitions, _ = strconv.Atoi(count)
	delay, _ = time.ParseDuration(after)
	return partitions, delay
}

// serveSink prints its address, and then the count of records for each line that it reads.
func serveSink() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s := &sink{port: int32(listener.Addr().(*net.TCPAddr).Port)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	fmt.Println(listener.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(s.records.Swap(0))
	}
	return listener.Close()
}

func (s *sink) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	in := bufio.NewReader(conn)
	var frame, out []byte
	var late *lateWriter
	for {
		var size [4]byte
		if _, err := io.ReadFull(in, size[:]); err != nil {
			return
		}
		if n := int(binary.BigEndian.Uint32(size[:])); n > cap(frame) {
			frame = make([]byte, n, 2*n)
		} else {
			frame = frame[:n]
		}
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		req := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
		req.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
		body := frame[10+max(int16(binary.BigEndian.Uint16(frame[8:])), 0):] // after the client id
		if req.IsFlexible() {
			body = body[1:] // no client here sends tags in the header
		}
		if req.ReadFrom(body) != nil {
			return
		}
		out = s.answer(req).AppendTo(append(append(out[:0], 0, 0, 0, 0), frame[4:8]...))
		binary.BigEndian.PutUint32(out, uint32(len(out)-4))
		if produce, ok := req.(*kmsg.ProduceRequest); ok && late == nil {
			if _, delay := parseTopic(produce.Topics[0].Topic); delay > 0 {
				late = newLateWriter(conn, delay)
				defer close(late.answers)
			}
		}
		if late != nil {
			late.answers <- lateAnswer{bytes.Clone(out), time.Now()}
		} else if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

// answer offers only versions whose response headers have no tags.
func (s *sink) answer(req kmsg.Request) kmsg.Response {
	switch resp := req.ResponseKind().(type) {
	case *kmsg.ApiVersionsResponse:
		for key, version := range map[kmsg.Key]int16{kmsg.Produce: 7, kmsg.Metadata: 7, kmsg.InitProducerID: 1, kmsg.ApiVersions: 4} {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
		}
		return resp
	case *kmsg.InitProducerIDResponse:
		resp.ProducerID = 1
		return resp
	case *kmsg.MetadataResponse:
		s.describe(req.(*kmsg.MetadataRequest), resp)
		return resp
	case *kmsg.ProduceResponse:
		s.acknowledge(req.(*kmsg.ProduceRequest), resp)
		return resp
	default:
		return resp
	}
}

func (s *sink) describe(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	resp.Brokers, resp.ControllerID = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "127.0.0.1", Port: s.port}}, 1
	if req.Topics == nil { // some clients ask for all
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: new("p16-0s")}, {Topic: new("p4096-0s")}, {Topic: new("p40000-400ms")}}
	}
	for _, wanted := range req.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: wanted.Topic}
		count, _ := parseTopic(*wanted.Topic)
		for p := range int32(count) {
			topic.Partitions = append(topic.Partitions,
				kmsg.MetadataResponseTopicPartition{Partition: p, Leader: 1, Replicas: []int32{1}, ISR: []int32{1}})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (s *sink) acknowledge(req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) {
	const countAt = 57 // in a record batch
	for _, t := range req.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))}
		for i, p := range t.Partitions {
			s.records.Add(int64(binary.BigEndian.Uint32(p.Records[countAt:])))
			topic.Partitions[i].Partition, topic.Partitions[i].LogAppendTime = p.Partition, -1
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// A lateWriter writes each answer some time after it was ready, as a far link does, without holding up later requests.
type lateWriter struct{ answers chan lateAnswer }

type lateAnswer struct {
	frame []byte
	ready time.Time
}

func newLateWriter(conn net.Conn, delay time.Duration) *lateWriter {
	w := &lateWriter{make(chan lateAnswer, 1024)}
	go func() {
		for answer := range w.answers {
			time.Sleep(delay - time.Since(answer.ready))
			_, _ = conn.Write(answer.frame) // The reading side notices a closed connection.
		}
	}()
	return w
}
