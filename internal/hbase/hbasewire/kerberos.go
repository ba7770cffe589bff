package hbasewire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/sluice/sluice/internal/kerberos"
	"github.com/sluice/sluice/internal/network/netio"
)

// errDenied marks a failure of Kerberos that is not the network's.
var errDenied = errors.New("not authenticated")

// errLogin marks a failure that has nothing to do with the server being dialled.
var errLogin = errors.New("log in")

// Kerberos is a login, from a keytab or else from a ticket cache.
type Kerberos struct {
	// Config, Keytab and Cache are paths.
	Config, Keytab, Cache string
	// Principal goes with Keytab. Empty means its first.
	Principal string
	// Service is the servers' principal, in which _HOST stands for each one's host name.
	Service string
	// Least is the weakest protection that is accepted.
	Least Protection
}

// begin gets a ticket for a host, and makes the first token from it.
//
// A server checks a ticket only when a connection opens, and those live long.
// So each one logs in afresh, which needs no timer to renew tickets and picks up
// a rotated keytab or a refreshed cache.
func (k *Kerberos) begin(ctx context.Context, host string) (*gssContext, error) {
	gss, err := netio.Detach(ctx, func() (*gssContext, error) { return k.ticketFor(host) })
	if e, ok := errors.AsType[krberror.Krberror](err); err == nil || ctx.Err() != nil || ok && e.RootCause == krberror.NetworkingError {
		return gss, err
	}
	return nil, fmt.Errorf("%w: %w", errDenied, err)
}

func (k *Kerberos) ticketFor(host string) (_ *gssContext, err error) {
	defer func() {
		if recover() != nil { // gokrb5 indexes past the end of a damaged file
			err = errors.New("the keytab, the ticket cache or the KDC's answer is damaged")
		}
	}()
	login, err := k.login()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errLogin, err)
	}
	defer login.Destroy()
	service, _, _ := strings.Cut(strings.ReplaceAll(k.Service, "_HOST", strings.ToLower(host)), "@")
	ticket, key, err := login.GetServiceTicket(service)
	if err != nil {
		return nil, fmt.Errorf("get a ticket for %s: %w", service, err)
	}
	return newGSSContext(login.Credentials, ticket, key)
}

func (k *Kerberos) login() (*client.Client, error) {
	login, err := kerberos.Login{Config: k.Config, Keytab: k.Keytab, Cache: k.Cache, Principal: k.Principal}.Client()
	if err != nil || k.Keytab == "" {
		return login, err
	}
	return login, login.Login()
}
