// Package kerberos lets a kafka:// URL log in with auth=kerberos. It is apart
// from the driver so that other programs link no Kerberos library. Import it for that effect:
//
//	import _ "github.com/sluice/sluice/drivers/kafka/kerberos"
package kerberos

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/sasl"
	gssapi "github.com/twmb/franz-go/pkg/sasl/kerberos"

	_ "github.com/sluice/sluice/drivers/kafka" // The login is of no use without the driver.
	"github.com/sluice/sluice/drivers/kafka/internal/optional"
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/kerberos"
)

func init() { optional.Kerberos = mechanism }

// mechanism reads the files now, so that a lazy client reports a wrong one too, and again at each login.
func mechanism(access clusterurl.Access) (sasl.Mechanism, error) {
	k := access.Kerberos
	login := kerberos.Login{Config: k.Config, Keytab: k.Keytab, Cache: k.Cache, Principal: access.User}
	trial, err := login.Client()
	if err != nil {
		return nil, err
	}
	trial.Destroy()
	return gssapi.Kerberos(func(context.Context) (gssapi.Auth, error) {
		client, err := login.Client()
		return gssapi.Auth{Client: client, Service: cmp.Or(k.Service, "kafka")}, err
	}), nil
}
