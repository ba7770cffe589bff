// Package hostport checks and trims the addresses in a driver's config.
package hostport

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Valid reports whether addr has a host and a port that can be dialled.
func Valid(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && host != "" && !strings.ContainsFunc(host, unicode.IsSpace)
}

// Trim returns a copy of addrs without the white space around each, which splitting "a:1, b:2" at its commas leaves.
func Trim(addrs []string) []string {
	trimmed := slices.Clone(addrs)
	for i, addr := range addrs {
		trimmed[i] = strings.TrimSpace(addr)
	}
	return trimmed
}

// Check returns an error unless the named member of a config has one address or more, all valid after Trim.
func Check(member string, addrs []string) error {
	if len(addrs) == 0 {
		return fmt.Errorf("Config.%s is empty; it needs at least one host:port", member)
	}
	// The address is not quoted, since a URL given by mistake may hold a password.
	if i := slices.IndexFunc(Trim(addrs), func(addr string) bool { return !Valid(addr) }); i >= 0 {
		return fmt.Errorf("Config.%s[%d] is not host:port with a port from 1 to 65535", member, i)
	}
	return nil
}
