package hbasewire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"regexp"
	"strings"
)

// DefaultNamespace is that of a table whose name has none.
const DefaultNamespace = "default"

const maxTableName = 255

var tableNamePattern = regexp.MustCompile(`^(?:([\pL\pN_]+):)?([\pL\pN_][\pL\pN_.-]*)$`)

// A TableName is a valid name of a table.
type TableName struct{ Namespace, Qualifier string }

// ParseTableName reads "name" or "namespace:name". It lets no comma through, which in hbase:meta would name another table's rows.
func ParseTableName(name string) (TableName, error) {
	parts := tableNamePattern.FindStringSubmatch(name)
	if parts == nil || len(parts[1]) > maxTableName || len(parts[2]) > maxTableName {
		return TableName{}, fmt.Errorf("%.300q is not name or namespace:name, each of up to %d letters, digits and _ (in the name also . and -)", name, maxTableName)
	}
	return TableName{cmp.Or(parts[1], DefaultNamespace), parts[2]}, nil
}

// String returns the name as hbase:meta spells it.
func (t TableName) String() string {
	if t.Namespace == DefaultNamespace {
		return t.Qualifier
	}
	return t.Namespace + ":" + t.Qualifier
}

// A Region is a range of a table's rows, as hbase:meta describes it.
type Region struct {
	// Name is "table,start,id.hash.", which no other region has ever had.
	Name string
	// Start <= row < End. An empty End is open.
	Start, End []byte
	// Server is host:port, or empty while the region has none.
	Server string
	// Opened is the region's sequence number when it was last opened, which grows with each move.
	Opened int64
	// Closed says that Server is only where it last was, as in a disabled table.
	Closed bool
}

// Hash returns the short name by which HBase's own tools know the region.
func (r Region) Hash() string {
	name := strings.TrimSuffix(r.Name, ".")
	return name[strings.LastIndexByte(name, '.')+1:]
}

// Holds reports whether a row belongs to the region.
func (r Region) Holds(row []byte) bool {
	return bytes.Compare(r.Start, row) <= 0 && (len(r.End) == 0 || bytes.Compare(row, r.End) < 0)
}

// below reports whether the region ends before the other begins.
func (r Region) below(other Region) bool {
	return len(r.End) > 0 && bytes.Compare(r.End, other.Start) <= 0
}

// These are the numbers of the fields of a RegionInfo message.
const regionStart, regionEnd, regionOffline, regionSplit, regionReplica = 3, 4, 5, 6, 7

var regionColumns = Column("info", "regioninfo", "server", "serverstartcode", "seqnumDuringOpen", "state")

// readRegion reads a row of hbase:meta. One that is left over, as a parent is after its split, is not live.
func readRegion(d *Decoder, row []Cell) (r Region, live bool) {
	info := d.Open(nil)
	var described, assigned bool
	for _, c := range row {
		switch string(c.Qualifier) {
		case "regioninfo":
			if message, found := bytes.CutPrefix(c.Value, []byte(protobufMagic)); found {
				info, described = d.Open(message), true
			}
		case "server":
			// An IPv6 address may come without its brackets.
			if colon := bytes.LastIndexByte(c.Value, ':'); colon > 0 {
				r.Server = net.JoinHostPort(string(bytes.Trim(c.Value[:colon], "[]")), string(c.Value[colon+1:]))
			}
		case "serverstartcode":
			assigned = len(c.Value) > 0
		case "seqnumDuringOpen":
			if len(c.Value) == 8 {
				r.Opened = max(int64(binary.BigEndian.Uint64(c.Value)), 0)
			}
		case "state":
			r.Closed = string(c.Value) == "CLOSED" || string(c.Value) == "OFFLINE"
		}
	}
	if info.Get(regionOffline).Bool() || !assigned {
		r.Server = ""
	}
	r.Name, r.Start, r.End = string(row[0].Row), bytes.Clone(info.Get(regionStart).Bytes()), bytes.Clone(info.Get(regionEnd).Bytes())
	return r, described && !info.Get(regionSplit).Bool() && r.Holds(r.Start)
}
