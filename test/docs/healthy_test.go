package docs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// The manual's table of senders is for this load, of which one bucket rejects its part.
const (
	buckets   = 8
	perSecond = 400
	size      = 3 << 10
	limit     = 4 << 20
	fault     = 20 * time.Second
)

// A sender submits records until their channel is closed. What becomes of them is counted at the server.
type sender func(ctx context.Context, c *sluice.Client, records <-chan *sluice.Record)

func streaming(opts ...sluice.CallOption) sender {
	return func(ctx context.Context, c *sluice.Client, records <-chan *sluice.Record) {
		for range c.Stream(ctx, records, opts...) {
		}
	}
}

func sending(opts ...sluice.CallOption) sender {
	return func(ctx context.Context, c *sluice.Client, records <-chan *sluice.Record) {
		for r := range records {
			_ = c.Send(ctx, r, nil, opts...)
		}
	}
}

func TestTheManualSaysWhichSendersKeepHealthyBucketsFlowing(t *testing.T) {
	manual, err := os.ReadFile("../../docs/overload.md")
	require.NoError(t, err)
	for _, way := range []struct {
		name    string
		send    sender
		senders int
		keyless bool
	}{
		{name: "one `Stream` with `Shed()`", send: streaming(sluice.Shed()), senders: 1},
		{name: "one goroutine with `TrySend`, or `Send` with `Shed()`", send: sending(sluice.Shed()), senders: 1},
		{name: "a `Stream` for each bucket", send: streaming(), senders: buckets},
		{name: "a goroutine with `Send` for each bucket", send: sending(), senders: buckets},
		{name: "one `Stream` of keyless records", send: streaming(), senders: 1, keyless: true},
		{name: "one `Stream`", send: streaming(), senders: 1},
		{name: "one `Stream` with `InOrder()`", send: streaming(sluice.InOrder()), senders: 1},
		{name: "one goroutine with `Send`", send: sending(), senders: 1},
	} {
		var row string
		synctest.Test(t, func(t *testing.T) {
			row = fmt.Sprintf("| %s | %s |", way.name, playFault(t, way.send, way.senders, way.keyless))
		})
		assert.True(t, bytes.Contains(manual, []byte(row)), "docs/overload.md lacks the row\n%s", row)
	}
}

// playFault returns the cells that the manual has for a way of sending.
func playFault(t *testing.T, send sender, senders int, keyless bool) string {
	client, table := connect(t, embedded.TableConfig{Buckets: buckets, Discard: true}, sluice.WithMemoryLimit(limit))
	sick := table.Bucket(0)
	sick.LockDisk(true)

	var running sync.WaitGroup
	inputs := make([]chan *sluice.Record, senders)
	for i := range inputs {
		inputs[i] = make(chan *sluice.Record, perSecond*fault/time.Second) // so that the source never waits
		running.Go(func() { send(t.Context(), client, inputs[i]) })
	}
	const tick = 100 * time.Millisecond
	value, offered, stored, lastStored := make([]byte, size), 0, int64(0), time.Duration(0)
	for elapsed := tick; elapsed <= fault; elapsed += tick {
		for i := range int(perSecond * tick / time.Second) {
			r := &sluice.Record{Table: "orders", Value: value}
			if !keyless {
				r.Bucket = sluice.BucketNumber(i % buckets)
			}
			if keyless || i%buckets != 0 {
				offered++
			}
			inputs[i%senders] <- r
		}
		time.Sleep(tick)
		if now := table.Counters().Stored; now > stored {
			stored, lastStored = now, elapsed
		}
	}
	waiters := client.Stats().Waiters

	sick.LockDisk(false)
	for _, input := range inputs {
		close(input)
	}
	running.Wait()
	stop := "never"
	if lastStored < fault {
		stop = fmt.Sprintf("after %.0f s", lastStored.Seconds())
	}
	return fmt.Sprintf("%.0f%% | %s | %d", 100*float64(stored)/float64(offered), stop, waiters)
}
