package hbasewire

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/detach"
)

// A roster is servers of which any one will do.
type roster struct {
	seeds []string

	mu       sync.Mutex
	learned  []string
	answered string
}

func (r *roster) learn(servers []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.learned = servers
}

func (r *roster) prefer(addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered = addr
}

func (r *roster) candidates() (addrs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addr := range slices.Concat([]string{r.answered}, r.seeds, r.learned) {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// ask puts a question to each server once, beginning with the last that answered, until one does.
// A server that overruns its share of the time may only be slow, so it is joined by the next, not cut off.
func (r *roster) ask(ctx context.Context, question func(ctx context.Context, addr string) (string, error)) (string, error) {
	type attempt struct {
		addr, answer string
		err          error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var denials, failures []error
	unasked := r.candidates()
	ended := make(chan attempt, len(unasked))
	for len(denials)+len(failures) < cap(ended) {
		var overdue <-chan time.Time
		if len(unasked) > 0 {
			addr := unasked[0]
			overdue, unasked = time.After(share(ctx, len(unasked))), unasked[1:]
			asking.Go(func() {
				// Users' TLS callbacks run here, so a panic must become an error. The question watches ctx itself.
				answer, err := detach.Call(context.WithoutCancel(ctx), func() (string, error) { return question(ctx, addr) })
				ended <- attempt{addr, answer, err}
			})
		}
		select {
		case <-overdue:
		case a := <-ended:
			if a.err == nil {
				r.prefer(a.addr)
				return a.answer, nil
			}
			switch err := fmt.Errorf("asking %s: %w", a.addr, a.err); {
			case !Denied(err):
				failures = append(failures, err)
			case errors.Is(err, errLogin): // a KDC may lock an account that keeps trying
				return "", err
			default:
				denials = append(denials, err)
			}
		}
	}
	// A server that knows of no assignment yet has still accepted the credentials.
	if err := errors.Join(failures...); len(denials) == 0 || errors.Is(err, errUnassigned) {
		return "", err
	}
	return "", errors.Join(denials...)
}

// share divides the time that is left.
func share(ctx context.Context, among int) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline) / time.Duration(among)
	}
	return time.Minute
}
