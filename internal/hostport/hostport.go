// Package hostport checks the addresses in a driver's config.
package hostport

import (
	"fmt"
	"net"
	"slices"
	"strconv"
)

// Valid reports whether addr has a host and a port that can be dialled.
func Valid(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && host != ""
}

// Check returns an error unless the named member of a config has one address or more, all valid.
func Check(member string, addrs []string) error {
	if len(addrs) == 0 {
		return fmt.Errorf("Config.%s is empty; it needs at least one host:port", member)
	}
	// The address is not quoted, since a URL given by mistake may hold a password.
	if i := slices.IndexFunc(addrs, func(addr string) bool { return !Valid(addr) }); i >= 0 {
		return fmt.Errorf("Config.%s[%d] is not host:port with a port from 1 to 65535", member, i)
	}
	return nil
}
