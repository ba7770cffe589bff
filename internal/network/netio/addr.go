// Package netio has what every driver needs before it speaks its protocol:
// addresses, dialling with TLS, and waits that end with a context.
package netio

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// JoinAddr returns host:port.
func JoinAddr(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// ValidAddr reports whether addr has a host and a port that can be dialled.
func ValidAddr(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && host != "" && !strings.ContainsFunc(host, unicode.IsSpace)
}

// TrimAddrs returns a copy of addrs without the white space around each, which splitting "a:1, b:2" at its commas leaves.
func TrimAddrs(addrs []string) []string {
	trimmed := slices.Clone(addrs)
	for i, addr := range addrs {
		trimmed[i] = strings.TrimSpace(addr)
	}
	return trimmed
}

// CheckAddrs returns an error unless the named field of a config has one address or more, all valid once trimmed.
func CheckAddrs(field string, addrs []string) error {
	if len(addrs) == 0 {
		return fmt.Errorf("Config.%s is empty; it needs at least one host:port", field)
	}
	// The address is not quoted, since a URL given by mistake may hold a password.
	if i := slices.IndexFunc(TrimAddrs(addrs), func(addr string) bool { return !ValidAddr(addr) }); i >= 0 {
		return fmt.Errorf("Config.%s[%d] is not host:port with a port from 1 to 65535", field, i)
	}
	return nil
}

// A Resolver returns the IP addresses of a host, as net.Resolver.LookupHost does. A nil one leaves hosts unresolved.
type Resolver func(ctx context.Context, host string) ([]string, error)

// Resolve returns addr once for each IP address of its host, and at least once.
func (r Resolver) Resolve(ctx context.Context, addr string) (addrs []string, _ error) {
	if r == nil {
		return []string{addr}, nil
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := r(ctx, host)
	if err == nil && len(ips) == 0 {
		err = fmt.Errorf("%s has no address", host)
	}
	for _, ip := range ips {
		addrs = append(addrs, net.JoinHostPort(ip, port))
	}
	return addrs, err
}
