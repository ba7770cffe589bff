package netio

import (
	"context"
	"fmt"
	"io"
	"time"
)

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Interruptible runs I/O on conn. If ctx ends first, it closes conn to interrupt the I/O, and returns the error of ctx.
func Interruptible[T any](ctx context.Context, conn io.Closer, exchange func() (T, error)) (none T, _ error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	result, err := exchange()
	if inTime := stop(); !inTime {
		return none, ctx.Err()
	}
	return result, err
}

// Detach is for a library that takes no context. It returns what work returns, or the error of ctx if
// that ends first. The work then goes on alone, so it must end by itself. A panic in it becomes an error.
func Detach[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer Recover(&err)
		result, err = work()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Recover, when deferred, turns a panic into *err. A goroutine that a driver starts needs it if
// it runs users' code, such as a TLS callback, because the engine cannot recover a panic there.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
