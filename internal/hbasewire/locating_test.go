package hbasewire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"path/filepath"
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
