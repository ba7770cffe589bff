package hbasewire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASlowRegistryAnswersHoweverManyServersItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		r, began := roster{seeds: []string{"a", "b", "c", "d", "e", "f"}}, time.Now()
		answer, err := r.ask(ctx, func(ctx context.Context, addr string) (string, error) {
			select {
			case <-time.After(2 * time.Second):
			case <-ctx.Done():
			}
			return addr, ctx.Err()
		})
		require.NoError(t, err)
		require.Equal(t, "a", answer)
		require.Equal(t, 2*time.Second, time.Since(began))
	})
}

// answerAfter is a question that the server "alive" answers after a delay, and the others never.
func answerAfter(delay time.Duration) question {
	return func(ctx context.Context, addr string) (string, error) {
		var answered <-chan time.Time
		if strings.HasPrefix(addr, "alive") {
			answered = time.After(delay)
		}
		select {
		case <-answered:
		case <-ctx.Done():
		}
		return addr, ctx.Err()
	}
}

func TestASlowSeedBehindSilentOnesHasMostOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
		defer cancel()
		r := roster{seeds: []string{"a", "b", "c", "d", "alive"}}
		_, err := r.ask(ctx, answerAfter(4500*time.Millisecond))
		require.NoError(t, err)
	})
}

func TestEveryAddressOfANameIsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resolve := func(context.Context, string) ([]string, error) { return []string{"a", "b", "alive"}, nil }
		for range 20 {
			answer, err := askEachAddress(t.Context(), resolve, "masters:1", answerAfter(0))
			require.NoError(t, err)
			require.Equal(t, "alive:1", answer)
		}
	})
}

func TestAServerThatRepeatsAnAnswerThatFailedGivesWayToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := roster{seeds: []string{"a", "b"}, learned: []string{"c"}}
		says := map[string]string{"a": "old", "b": "old", "c": "new"}
		var answers []string
		for range 4 {
			answer, err := r.ask(t.Context(), func(_ context.Context, addr string) (string, error) { return says[addr], nil })
			require.NoError(t, err)
			answers = append(answers, answer)
		}
		require.Equal(t, []string{"old", "old", "old", "new"}, answers)
	})
}

func TestALookupConnectionIsNotUsedAfterThirtyIdleSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		var catalog Catalog
		conn := NewConn(near)
		for range 2 {
			catalog.release(conn, nil)
			time.Sleep(29 * time.Second)
			require.Same(t, conn, catalog.takeIdle())
		}
		catalog.release(conn, nil)
		time.Sleep(30 * time.Second)
		require.Nil(t, catalog.takeIdle())
		_, err := far.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestOneServersDenialCountsOnlyIfNoOtherAnswers(t *testing.T) {
	for _, denial := range []error{&tls.CertificateVerificationError{Err: errors.New("expired")}, &net.OpError{Op: "remote error", Err: errors.New("alert")}, errDenied} {
		ask := func(ofOther error) error {
			r := roster{seeds: []string{"denying", "other"}}
			_, err := r.ask(t.Context(), func(_ context.Context, addr string) (string, error) {
				return addr, map[string]error{"denying": denial, "other": ofOther}[addr]
			})
			return err
		}
		require.NoError(t, ask(nil))
		require.False(t, Denied(ask(errUnassigned)))
		require.True(t, Denied(ask(&Exception{Class: "x.ServerNotRunningYetException"})))
	}
}

func TestAFailedLoginIsNotRepeatedForEachServer(t *testing.T) {
	login, r, logins := Kerberos{Config: filepath.Join(t.TempDir(), "absent")}, roster{seeds: []string{"a", "b"}}, 0
	_, err := r.ask(t.Context(), func(ctx context.Context, addr string) (string, error) {
		logins++
		_, err := login.begin(ctx, addr)
		return "", err
	})
	require.True(t, Denied(err))
	require.Equal(t, 1, logins)
}

// countingRegistry always names the same server.
type countingRegistry struct {
	Registry
	server string
	asked  int
}

func (r *countingRegistry) Meta(context.Context) (string, error) {
	r.asked++
	return r.server, nil
}

func TestASilentMetaServerIsForgottenOnlyAfterAWholeLookupOfItsOwn(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	registry := &countingRegistry{server: silent.Addr().String()}
	catalog := Catalog{Dialer: &Dialer{}, Registry: registry}
	for _, asked := range []int{1, 1, 2} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := catalog.Disabled(ctx, TableName{})
		cancel()
		require.Error(t, err)
		require.Equal(t, asked, registry.asked)
	}
}
