package hbase

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var defaults = Config{}.withDefaults().writeDefaults()

func requestOf(records ...*messages.Record) *driver.Request {
	handle := locationOf(hbasewire.Region{Name: "t,,1.hash."}).Handle
	return &driver.Request{ID: 1, Batches: []*driver.Batch{{Handle: handle, Records: records}}}
}

func encoded(t require.TestingT, d *writeDefaults, records ...*messages.Record) *driver.Batch {
	batch := requestOf(records...).Batches[0]
	require.NoError(t, drivertest.Encode(newConn(nil, d, 0), batch))
	return batch
}

// A manifest has an action for each record of a request, and the number of records in each batch.
type manifest struct {
	actions []action
	sizes   []int
}

// What follows builds a MultiResponse by the numbers of Client.proto.

type message = hbasewire.Message

// thrown returns an exception whose stack trace has the frames, each given as Class.method.
func thrown(name, text string, frames ...string) message {
	class := "org.apache.hadoop.hbase." + name
	trace := class + ": " + text
	for _, frame := range append(frames, "RSRpcServices.multi") {
		file, _, _ := strings.Cut(frame, ".")
		trace += "\n\tat regionserver." + frame + "(" + file + ".java:1)"
	}
	return message{}.Text(1, class).Text(2, trace)
}

func succeeded(index, cells uint64) message {
	return message{}.Bytes(1, message{}.Uint(1, index).Bytes(2, message{}.Uint(2, cells)))
}

func failed(index uint64, exception message) message {
	return message{}.Bytes(1, message{}.Uint(1, index).Bytes(3, exception))
}

func regionFailed(exception message) message { return message{}.Bytes(2, exception) }

func regionResult(parts ...message) (m message) {
	for _, part := range parts {
		m = append(m, part...)
	}
	return message{}.Bytes(1, m)
}

func withCell(block hbasewire.Block, family, qualifier, value string) hbasewire.Block {
	return append(block.AppendKey([]byte("row"), family, qualifier, 1, hbasewire.PutCell, len(value)), value...)
}

func decode(body message, cells hbasewire.Block, m manifest) ([]driver.Verdict, error) {
	var resp driver.Response
	d := newDecoder(defaults.value)
	var batches []*driver.Batch
	for _, n := range m.sizes {
		batches, m.actions = append(batches, &driver.Batch{Size: driver.Size{Records: n}, Notes: m.actions[:n]}), m.actions[n:]
	}
	err := d.decode(hbasewire.Reply{Body: body, Cells: cells}, batches, &resp)
	return resp.Verdicts, err
}
