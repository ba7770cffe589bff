package cluster

import (
	"context"
	"fmt"
	"time"
)

const pollInterval = 50 * time.Millisecond

// poll calls check until it succeeds. If ctx ends first, the error includes what check last said.
func poll(ctx context.Context, check func(context.Context) error) error {
	for {
		unmet := check(ctx)
		if unmet == nil {
			return nil
		}
		if err := pause(ctx); err != nil {
			return fmt.Errorf("%w (%w)", err, unmet)
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
