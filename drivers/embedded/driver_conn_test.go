package embedded

import (
	"bytes"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	m "github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

// A recording is a socket that plays back bytes and drops what it is sent.
type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

func playing(frames []byte) *conn {
	return &conn{link: newLink(recording{bytes.NewReader(frames)})}
}

// readAnswer reads the frames as the answer to request 1, which has one record.
func readAnswer(frames []byte) (driver.Response, error) {
	req := &driver.Request{ID: 1, Batches: []*driver.Batch{{Size: driver.Size{Records: 1}}}}
	return (&drivertest.Conn{Conn: playing(frames), InFlight: []*driver.Request{req}}).Receive()
}

func answerToAGet() []byte {
	w := wire.NewWriter()
	w.ResponseHead(wire.ResponseHead{ID: 1})
	w.Reply(wire.Reply{Itemized: true})
	w.RecordReply(wire.RecordReply{Found: true, Value: []byte("v"), Fields: everyKind()})
	return w.Frame()
}

func framed(body []byte) []byte {
	return append([]byte{0, byte(len(body) >> 16), byte(len(body) >> 8), byte(len(body)), 11: 0}, body...)
}

func TestNonsenseFromAServerIsAnError(t *testing.T) {
	body := answerToAGet()[12:]
	_, err := readAnswer(framed(body))
	require.NoError(t, err)
	for cut := range body {
		_, err = readAnswer(framed(body[:cut]))
		require.ErrorIs(t, err, wire.ErrMalformed)
	}
	_, err = readAnswer([]byte("HTTP/1.1 200 OK"))
	require.ErrorContains(t, err, "the limit is")
}

func TestNonsenseFromAClientClosesItsConnection(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		socket, err := r.cluster.dialPipe(r.Context(), r.node.Addr())
		require.NoError(r, err)
		_, err = socket.Write(framed([]byte{byte(wire.Write), 1, 0xce, 0xff, 0xff, 0xff, 0xff}))
		require.NoError(r, err)
		_, err = socket.Read(make([]byte, 1))
		require.ErrorIs(r, err, io.EOF)
		require.Equal(r, driver.Stored(0), r.do(put("a")))
	})
}

func TestRoutingAndEncodingAllocateNothingPerRecord(t *testing.T) {
	c, table := playing(nil), &snapshot{}
	records := slices.Repeat([]*m.Record{put("k", m.String("s", "text"), m.Int64("n", 1))}, 1000)
	req := &driver.Request{ID: 1, Batches: []*driver.Batch{{Handle: bucketID(1), Records: records, Stamps: make([]int64, len(records))}}}
	var err error
	fewest := math.Inf(1) // The race detector empties the pool of writers at random, so the best run counts.
	for range 20 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() {
			for _, r := range records {
				_, _, _ = table.Route(r)
			}
			err = drivertest.Encode(c, req.Batches...)
		}))
	}
	require.NoError(t, err)
	require.LessOrEqual(t, fewest, 1.0)
}

func FuzzAnswersAreReadOrRefused(f *testing.F) {
	f.Add(answerToAGet()[12:])
	w := wire.NewWriter()
	w.Members(wire.Members{Nodes: []driver.Node{{ID: "0", Addr: "node.invalid:1"}}})
	w.Status(wire.OK)
	w.Schema(wire.Schema{Ranged: true, BatchBytes: 1})
	w.Count(1)
	w.Place(wire.Place{End: []byte("m")})
	f.Add(w.Body())
	f.Fuzz(func(t *testing.T, body []byte) {
		if resp, err := readAnswer(framed(body)); err == nil {
			require.Len(t, resp.Verdicts, 1)
			require.LessOrEqual(t, resp.Throttle.Wait, wire.MaxWait)
		}
		var located driver.Located
		_, err := playing(framed(body)).roundTrip(question{
			write: func(*wire.Writer) {},
			read:  func(r *wire.Reader, nodes []driver.Node) { located = new(remote).readLocated(r, driver.Query{}, nodes) },
		})
		if err == nil && located.Err == nil {
			require.NotEmpty(t, located.Locations)
		}
	})
}

// BenchmarkWrite is the cost of one 100-byte record to the driver and the server together.
func BenchmarkWrite(b *testing.B) {
	c, err := Start(ClusterConfig{AutoCreate: &TableConfig{}})
	require.NoError(b, err)
	defer c.Close()
	remote, err := c.Driver().Open(b.Context(), driver.Settings{Mutes: fixedMutes{}})
	require.NoError(b, err)
	defer remote.Close()
	at := remote.Locate(b.Context(), []driver.Query{{Table: "t", Writing: true}})[0].Locations[0]
	conn, err := remote.Dial(b.Context(), at.Node)
	require.NoError(b, err)
	defer conn.Close()
	records := slices.Repeat([]*m.Record{{Key: make([]byte, 8), Value: make([]byte, 100)}}, 1000)
	req := &driver.Request{ID: 1, Batches: []*driver.Batch{{Handle: at.Handle, Records: records, Stamps: make([]int64, len(records))}}}
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += len(records) {
		_, err := drivertest.Exchange(conn, req.Batches...)
		require.NoError(b, err)
	}
}
