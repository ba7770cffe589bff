package spool

import (
	"context"
	"fmt"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/clusterurl"
)

// OpenURL is like [Open], for a cluster that a URL describes, as in [sluice.OpenURL].
func OpenURL(ctx context.Context, url string, config Config, opts ...sluice.Option) (*Spool, error) {
	d, fromURL, err := clusterurl.Resolve(url)
	if err != nil {
		return nil, fmt.Errorf("spool: invalid URL: %w", err)
	}
	return Open(ctx, d, config, append([]sluice.Option{fromURL}, opts...)...)
}
