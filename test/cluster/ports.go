package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// These ports lie below every common ephemeral range, so no outgoing connection takes one while its server is down.
const (
	firstPort = 24000
	lastPort  = 29999
)

// portClaims reserves TCP ports by holding the UDP ports of the same numbers. That leaves the TCP port
// to the server, tells other test processes that it is taken, and needs no cleanup after a crash.
type portClaims []net.PacketConn

// claim returns a loopback address that stays reserved until release.
func (c *portClaims) claim() (address string, err error) {
	for _, offset := range rand.Perm(lastPort - firstPort + 1) {
		address = fmt.Sprintf("127.0.0.1:%d", firstPort+offset)
		var claim net.PacketConn
		if claim, err = claimAddress(address); err == nil {
			*c = append(*c, claim)
			return address, nil
		}
	}
	return "", fmt.Errorf("no free port from %d to %d: %w", firstPort, lastPort, err)
}

func (c *portClaims) release() {
	for _, claim := range *c {
		claim.Close()
	}
	*c = nil
}

func claimAddress(address string) (net.PacketConn, error) {
	claim, err := net.ListenPacket("udp4", address)
	if err != nil {
		return nil, err
	}
	// Programs that know nothing of claims may use the TCP port.
	probe, err := net.Listen("tcp4", address)
	if err != nil {
		claim.Close()
		return nil, err
	}
	probe.Close()
	return claim, nil
}
