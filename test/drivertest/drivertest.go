// Package drivertest plays the engine's part for tests that use a driver's connection directly.
package drivertest

import (
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// An Encoder is the part of a driver.Conn that needs no socket.
type Encoder interface {
	Encode(*driver.Batch) error
	Compress(*driver.Batch) error
}

// Encode encodes batches that have their Records and Stamps. A batch that was encoded before reuses its buffer.
func Encode(e Encoder, batches ...*driver.Batch) error {
	for _, b := range batches {
		if b.Buffer == nil {
			b.Buffer = new(driver.Buffer)
		}
		records := b.Records
		b.Data, b.Extra, b.Notes = b.Data[:0], b.Extra[:0], nil
		b.Gets, b.Size.Records = len(records) > 0 && records[0].Op == messages.Get, len(records)
		if err := e.Encode(b); err != nil {
			return err
		}
		b.Records, b.Size.Bytes = nil, len(b.Data)
		err := e.Compress(b)
		if b.Records = records; err != nil {
			return err
		}
	}
	return nil
}

// A Conn keeps the requests in flight on a driver's connection. It is for one goroutine.
type Conn struct {
	driver.Conn
	InFlight []*driver.Request
}

// Send encodes and writes a request.
func (c *Conn) Send(req *driver.Request) error {
	if err := Encode(c, req.Batches...); err != nil {
		return err
	}
	c.InFlight = append(c.InFlight, req)
	_, err := c.Write(req)
	return err
}

// Receive reads the next answer.
func (c *Conn) Receive() (resp driver.Response, err error) {
	err = c.Read(func(id int32) (*driver.Request, bool) {
		for i, req := range c.InFlight {
			if req.ID == id {
				return req, i == 0
			}
		}
		return nil, false
	}, &resp)
	c.InFlight = slices.DeleteFunc(c.InFlight, func(req *driver.Request) bool { return req.ID == resp.ID })
	return resp, err
}

// Exchange sends the batches in one request, and returns the verdicts on them.
func Exchange(conn driver.Conn, batches ...*driver.Batch) ([]driver.Verdict, error) {
	c := Conn{Conn: conn}
	if err := c.Send(&driver.Request{ID: 1, Batches: batches}); err != nil {
		return nil, err
	}
	resp, err := c.Receive()
	return resp.Verdicts, err
}
