package hbasewire

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/network/netio"
)

// maxHeadStart is how long a server is waited for before the next one is asked too.
const maxHeadStart = time.Second

// A question asks the server at addr for the address of another.
type question func(ctx context.Context, addr string) (string, error)

// A roster is servers of which any one will do.
type roster struct {
	seeds []string

	mu      sync.Mutex
	learned []string
	// answered is the server that gave the last answer, and repeated says that the answer before was the same.
	answered, answer string
	repeated         bool
}

func (r *roster) learn(servers []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.learned = servers
}

// candidates begins with the server that last answered. A roster is asked again only when its answer
// has stopped working, so a server that repeated that answer may be out of date, and goes last.
func (r *roster) candidates() (addrs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addr := range slices.Concat(r.seeds, r.learned, []string{r.answered}) {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	first := max(slices.Index(addrs, r.answered), 0)
	if r.repeated {
		first++
	}
	return slices.Concat(addrs[first:], addrs[:first])
}

func (r *roster) ask(ctx context.Context, q question) (string, error) {
	answered, answer, err := race(ctx, r.candidates(), q)
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered, r.answer, r.repeated = answered, answer, answer == r.answer
	return answer, nil
}

// askResolved is like ask, and tells the question which IP address of the server to dial.
func (r *roster) askResolved(ctx context.Context, q func(ctx context.Context, addr, resolved string) (string, error)) (string, error) {
	return r.ask(ctx, func(ctx context.Context, addr string) (string, error) {
		return askEachAddress(ctx, net.DefaultResolver.LookupHost, addr, func(ctx context.Context, resolved string) (string, error) {
			return q(ctx, addr, resolved)
		})
	})
}

// askEachAddress puts a question to the addresses of a server's name. A dialler
// would stop at the first that accepts a connection, whether or not it then answers.
func askEachAddress(ctx context.Context, resolver netio.Resolver, addr string, q question) (string, error) {
	addrs, err := resolver.Resolve(ctx, addr)
	if err != nil {
		return "", err
	}
	// In a fixed order, the first address would give every answer, however out of date.
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	_, answer, err := race(ctx, addrs, q)
	return answer, err
}

// race puts a question to each server once, in order, and returns the first answer and who gave it.
// If a server is slow, the next one is asked too, so that each has most of the time.
func race(ctx context.Context, unasked []string, q question) (answered, answer string, err error) {
	type attempt struct {
		addr, answer string
		err          error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	headStart := maxHeadStart
	if deadline, ok := ctx.Deadline(); ok {
		headStart = min(headStart, time.Until(deadline)/time.Duration(4*len(unasked))) // all start within the first quarter
	}
	var denials, failures []error
	ended := make(chan attempt, len(unasked))
	for len(denials)+len(failures) < cap(ended) {
		var overdue <-chan time.Time
		if len(unasked) > 0 {
			addr := unasked[0]
			overdue, unasked = time.After(headStart), unasked[1:]
			asking.Go(func() {
				a := attempt{addr: addr}
				defer func() { ended <- a }()
				defer netio.Recover(&a.err)
				a.answer, a.err = q(ctx, addr)
			})
		}
		select {
		case <-overdue:
		case a := <-ended:
			if a.err == nil {
				return a.addr, a.answer, nil
			}
			if !strings.Contains(a.err.Error(), a.addr) {
				a.err = fmt.Errorf("asking %s: %w", a.addr, a.err)
			}
			switch {
			case !Denied(a.err):
				failures = append(failures, a.err)
			case errors.Is(a.err, errLogin): // a KDC may lock an account that keeps trying
				return "", "", a.err
			default:
				denials = append(denials, a.err)
			}
		}
	}
	// A server that knows of no assignment yet has still accepted the credentials.
	if err := errors.Join(failures...); len(denials) == 0 || errors.Is(err, errUnassigned) {
		return "", "", err
	}
	return "", "", errors.Join(denials...)
}
