package hbasewire

import (
	"context"
	"errors"
	"net"
	"strconv"
)

// maxLearned bounds how many region servers are remembered as stand-ins for the seeds.
const maxLearned = 4

var errUnassigned = errors.New("the cluster names no server for that yet")

// A Registry knows the addresses from which all others are found.
type Registry interface {
	// Meta returns the address of the server of hbase:meta.
	Meta(ctx context.Context) (string, error)
	// Master returns the address of the active master.
	Master(ctx context.Context) (string, error)
}

// NewRPCRegistry returns the registry that masters and region servers serve.
func NewRPCRegistry(dialer *Dialer, seeds []string) Registry {
	return &rpcRegistry{dialer: dialer, roster: roster{seeds: seeds}}
}

type rpcRegistry struct {
	dialer *Dialer
	roster roster
}

func (r *rpcRegistry) Meta(ctx context.Context) (string, error) {
	return r.ask(ctx, "GetMetaRegionLocations", readMetaLocation)
}

func (r *rpcRegistry) Master(ctx context.Context) (string, error) {
	return r.ask(ctx, "GetActiveMaster", readFirstServer)
}

func (r *rpcRegistry) ask(ctx context.Context, method string, read func(body []byte) (string, error)) (string, error) {
	return r.roster.ask(ctx, func(ctx context.Context, addr string) (string, error) {
		return askEachAddress(ctx, net.DefaultResolver.LookupHost, addr, func(ctx context.Context, resolved string) (string, error) {
			conn, err := r.dialer.dialAt(ctx, addr, resolved, RegistryService)
			if err != nil {
				return "", err
			}
			defer conn.Close()
			reply, err := conn.RoundTrip(ctx, Call{Method: method})
			if err != nil {
				return "", err
			}
			server, err := read(reply.Body)
			if others, err := conn.RoundTrip(ctx, Call{Method: "GetBootstrapNodes"}); err == nil {
				r.roster.learn(readServers(others.Body))
			}
			return server, err
		})
	})
}

func readMetaLocation(body []byte) (string, error) {
	const metaLocations, regionInfo, serverName = 1, 1, 2
	var d Decoder
	for locations := d.Open(body); locations.Seek(metaLocations); {
		var info regionInfoMessage
		var server string
		for f := locations.Message(); f.Next(); {
			switch f.Number {
			case regionInfo:
				info = readRegionInfo(f.Message())
			case serverName:
				server = readServerName(f.Message())
			}
		}
		if !info.replica && server != "" {
			return server, d.Err
		}
	}
	return "", errors.Join(errUnassigned, d.Err)
}

// readServers reads a message whose first field is a ServerName, or a list of them.
func readServers(body []byte) (servers []string) {
	const serverName = 1
	var d Decoder
	for f := d.Open(body); len(servers) < maxLearned && f.Seek(serverName); {
		if server := readServerName(f.Message()); server != "" {
			servers = append(servers, server)
		}
	}
	return servers
}

func readFirstServer(body []byte) (string, error) {
	if servers := readServers(body); len(servers) > 0 {
		return servers[0], nil
	}
	return "", errUnassigned
}

// readServerName returns host:port, or nothing if a part is missing.
func readServerName(f Fields) string {
	const hostName, portNumber = 1, 2
	var host string
	var port uint16
	for f.Next() {
		switch f.Number {
		case hostName:
			host = f.Text()
		case portNumber:
			port = uint16(f.Uint())
		}
	}
	if host == "" || port == 0 {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
