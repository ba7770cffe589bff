package sluice

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/clusterurl"
)

// OpenURL is like [Open], for a cluster that a URL describes:
//
//	kafka://alice:password@broker-1:9093,broker-2:9093?tls=true&auth=scram-sha-512&linger=10ms
//
// The schemes are kafka, hbase, hbase+zk, fluss and embedded. The program must import the scheme's driver:
//
//	import _ "github.com/sluice/sluice/drivers/kafka"
//
// The settings are listed in docs/reference/urls.md, and opts win over them. A setting that is unknown, repeated
// or empty is refused by name. No error quotes the password, even if the URL is malformed.
func OpenURL(ctx context.Context, url string, opts ...Option) (*Client, error) {
	d, fromURL, err := clusterurl.Resolve(url)
	if err != nil {
		return nil, fmt.Errorf("sluice: invalid URL: %w", err)
	}
	return Open(ctx, d, append([]Option{fromURL}, opts...)...)
}
