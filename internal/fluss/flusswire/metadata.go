package flusswire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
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
		if m, err = decodeMetadata(answer); err != nil {
			return err
		}
		if len(m.Servers) == 0 {
			return errNoServers // it may have just started
		}
		c.learn(m)
		return nil
	})
	return m, err
}

func decodeMetadata(answer []byte) (*Metadata, error) {
	m := &Metadata{Servers: map[int32]string{}, Placements: map[string]*Placement{}}
	var d Decoder
	for f := range d.Fields(answer) {
		switch f.Number {
		case 1:
			_, m.Coordinator = decodeServer(f)
		case 2:
			id, addr := decodeServer(f)
			m.Servers[id] = addr
		case 3:
			m.Placements[""] = decodeTablePlacement(f)
		case 4:
			name, placement := decodePartitionPlacement(f)
			m.Placements[name] = placement
		}
		if len(m.Servers) > maxServers {
			return nil, fmt.Errorf("%w: over %d servers", ErrMalformed, maxServers)
		}
	}
	delete(m.Servers, None)
	return m, d.Err()
}

func decodeServer(server Field) (id int32, addr string) {
	var host, port string
	for f := range server.Fields() {
		switch f.Number {
		case 1:
			id = f.Int32()
		case 2:
			host = f.Text()
		case 3:
			port = strconv.Itoa(int(f.Int32()))
		}
	}
	return id, net.JoinHostPort(host, port)
}

func decodeTablePlacement(table Field) *Placement {
	p := &Placement{Table: None, Partition: None}
	for f := range table.Fields() {
		switch f.Number {
		case 2:
			p.Table = f.Int()
		case 5:
			p.addLeader(f)
		}
	}
	return p
}

func decodePartitionPlacement(partition Field) (name string, p *Placement) {
	p = &Placement{Table: None, Partition: None}
	for f := range partition.Fields() {
		switch f.Number {
		case 1:
			p.Table = f.Int()
		case 2:
			name = f.Text()
		case 3:
			p.Partition = f.Int()
		case 4:
			p.addLeader(f)
		case 5:
			p.Count = int(f.Int32())
		}
	}
	return name, p
}

func (p *Placement) addLeader(bucket Field) {
	if len(p.Leaders) == MaxBuckets {
		bucket.decoder.malformed = true
		return
	}
	p.Leaders = append(p.Leaders, decodeLeader(bucket))
}

func decodeLeader(bucket Field) Leader {
	leader := Leader{None, None, None}
	for f := range bucket.Fields() {
		switch f.Number {
		case 1:
			leader.Bucket = f.Int32()
		case 2:
			leader.Server = f.Int32()
		case 4:
			leader.Epoch = f.Int32()
		}
	}
	return leader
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
