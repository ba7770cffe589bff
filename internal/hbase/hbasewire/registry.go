package hbasewire

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/network/netio"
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
	return r.roster.askResolved(ctx, func(ctx context.Context, addr, resolved string) (string, error) {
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
}

func readMetaLocation(body []byte) (string, error) {
	const metaLocations, regionInfo, serverName = 1, 1, 2
	var d Decoder
	for location := range d.Open(body).Select(metaLocations) {
		server := readServerName(location.Get(serverName))
		if location.Get(regionInfo).Get(regionReplica).Uint() == 0 && server != "" {
			return server, d.Err
		}
	}
	return "", errors.Join(errUnassigned, d.Err)
}

// readServers reads a message whose first field is a ServerName, or a list of them.
func readServers(body []byte) (servers []string) {
	const serverName = 1
	var d Decoder
	for f := range d.Open(body).Select(serverName) {
		if server := readServerName(f); server != "" && len(servers) < maxLearned {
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
func readServerName(message Field) string {
	const hostName, portNumber = 1, 2
	host, port := message.Get(hostName).Text(), uint16(message.Get(portNumber).Uint())
	if host == "" || port == 0 {
		return ""
	}
	return netio.JoinAddr(host, int32(port))
}
