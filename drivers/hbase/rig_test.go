package hbase

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var defaults = Config{}.withDefaults().writeDefaults()

func requestOf(records ...*messages.Record) *driver.Request {
	handle := locationOf(hbasewire.Region{Name: "t,,1.hash."}).Handle
	return &driver.Request{ID: 1, Batches: []driver.Batch{{Handle: handle, Records: records}}}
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
	err := d.decode(hbasewire.Reply{Body: body, Cells: cells}, &m, &resp)
	return resp.Verdicts, err
}
