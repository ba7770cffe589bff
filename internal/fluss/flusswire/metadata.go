package flusswire

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// MaxBuckets is well above the most that a server allows a table by default.
	MaxBuckets = 1 << 20
	maxServers = 1 << 13
	// None stands for a missing id.
	None = -1
)

// Metadata says where buckets are.
type Metadata struct {
	// Coordinator and Servers, the live tablet servers by id, are host:port.
	Coordinator string
	Servers     map[int32]string
	// Placements has the partitions that were asked about by name, and the table itself under "".
	Placements map[string]*Placement
}

// A Placement is the buckets of a table or of one partition.
type Placement struct {
	Table, Partition int64
	// Count is 0 if the server leaves it to the table's description.
	Count   int
	Leaders []Leader
}

// A Leader is the server of one bucket. Server and Epoch may be None.
type Leader struct{ Bucket, Server, Epoch int32 }

var errNoServers = errors.New("it knows of no tablet server")

// Metadata asks about some partitions of a table, or with none about the table, or with no table about the servers alone.
// One partition that does not exist fails it all.
func (c *Control) Metadata(ctx context.Context, table *Path, partitions ...string) (m *Metadata, err error) {
	var request Message
	if table != nil && len(partitions) == 0 {
		request = table.Request()
	}
	for _, name := range partitions {
		request = request.Bytes(2, table.message().Text(3, name))
	}
	err = c.ask(ctx, AnyServer, GetMetadata, request, func(answer []byte) (err error) {
		m, err = c.learn(answer)
		return err
	})
	return m, err
}

func decodeMetadata(answer []byte) (*Metadata, error) {
	const coordinator, tabletServer, table, partition = 1, 2, 3, 4
	m := &Metadata{Servers: map[int32]string{}, Placements: map[string]*Placement{}}
	var d Decoder
	for f := range d.Fields(answer) {
		switch f.Number {
		case coordinator:
			m.Coordinator = decodeAddr(f)
		case tabletServer:
			m.Servers[f.Get(1).Int32()] = decodeAddr(f)
		case table:
			m.Placements[""] = &Placement{Table: f.Get(2).Or(None).Int(), Partition: None, Leaders: decodeLeaders(&d, f.Select(5))}
		case partition:
			m.Placements[f.Get(2).Text()] = &Placement{
				Table: f.Get(1).Or(None).Int(), Partition: f.Get(3).Or(None).Int(),
				Count: int(f.Get(5).Int32()), Leaders: decodeLeaders(&d, f.Select(4)),
			}
		}
		d.Require(len(m.Servers) <= maxServers, "it has too many servers")
	}
	delete(m.Servers, None)
	return m, d.Err
}

func decodeAddr(server Field) string {
	return netio.JoinAddr(server.Get(2).Text(), server.Get(3).Int32())
}

func decodeLeaders(d *Decoder, buckets iter.Seq[Field]) (leaders []Leader) {
	for b := range buckets {
		d.Require(len(leaders) < MaxBuckets, "it has too many buckets")
		leaders = append(leaders, Leader{b.Get(1).Or(None).Int32(), b.Get(2).Or(None).Int32(), b.Get(4).Or(None).Int32()})
	}
	return leaders
}

// ByBucket returns a leader for each of count buckets, those that the server left out included.
func (p *Placement) ByBucket(count int) ([]Leader, error) {
	if count <= 0 || count > MaxBuckets {
		return nil, fmt.Errorf("%w: %d buckets", ErrMalformed, count)
	}
	leaders := make([]Leader, count)
	for i := range leaders {
		leaders[i] = Leader{int32(i), None, None}
	}
	for _, leader := range p.Leaders {
		if leader.Bucket < 0 || int(leader.Bucket) >= count {
			return nil, fmt.Errorf("%w: bucket %d among %d", ErrMalformed, leader.Bucket, count)
		}
		leaders[leader.Bucket] = leader
	}
	return leaders, nil
}
