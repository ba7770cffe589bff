// Package detach stops waiting for a library that takes no context.
package detach

import (
	"context"
	"fmt"
)

// Call returns what work returns, or the error of ctx if that ends first. The work
// then goes on alone, so it must end by itself. A panic in it becomes an error.
func Call[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
		result, err = work()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
