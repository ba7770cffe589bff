package flusswire

import (
	"errors"
	"fmt"
)

// An API is a kind of request.
type API int16

// The APIs in use.
const (
	APIVersions     API = 1000
	CreateDatabase  API = 1001
	CreateTable     API = 1005
	GetTableInfo    API = 1007
	GetTableSchema  API = 1011
	GetMetadata     API = 1012
	ProduceLog      API = 1014
	FetchLog        API = 1015
	PutKV           API = 1016
	Lookup          API = 1017
	ListOffsets     API = 1021
	InitWriter      API = 1026
	PrefixLookup    API = 1034
	CreatePartition API = 1036
	Authenticate    API = 1038
)

type versionRange struct{ oldest, newest int16 }

// spoken has the APIs of which we speak more than version 0. A server does not refuse
// a version that it lacks, and version 0 of PutKV and the lookups has other rules for keys.
var spoken = map[API]versionRange{ProduceLog: {0, 1}, PutKV: {1, 3}, Lookup: {1, 1}, PrefixLookup: {1, 1}}

// ErrUnsupported is matched when a server and this client have no version of an API in common.
var ErrUnsupported = errors.New("this client needs Fluss 0.9 to 1.0")

// Version returns the highest version of api that both ends speak.
func (c *Conn) Version(api API) (int16, error) {
	theirs, offered := c.offered[api]
	version := min(theirs.newest, spoken[api].newest)
	if !offered || version < max(theirs.oldest, spoken[api].oldest) {
		return 0, fmt.Errorf("the server has no usable version of API %d: %w", api, ErrUnsupported)
	}
	return version, nil
}

// A Role is a kind of server.
type Role int32

// The roles, as the wire numbers them.
const (
	AnyServer Role = iota
	Coordinator
	TabletServer
)

func decodeVersions(answer []byte) (offered map[API]versionRange, role Role, err error) {
	offered = map[API]versionRange{}
	var d Decoder
	m := d.Open(answer)
	for api := range m.Select(1) {
		offered[API(api.Get(1).Int32())] = versionRange{int16(api.Get(2).Int32()), int16(api.Get(3).Int32())}
	}
	role = Role(m.Get(2).Int32())
	return offered, role, d.Err
}
