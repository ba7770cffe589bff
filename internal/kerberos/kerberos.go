// Package kerberos reads the files of a Kerberos login, for Kafka and HBase.
package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/sluice/sluice/internal/textfile"
)

// A Login comes from a keytab, or else from a ticket cache.
type Login struct {
	// Config, Keytab and Cache are paths.
	Config, Keytab, Cache string
	// Principal goes with Keytab, and is its first if empty. Without a realm it is in the
	// default realm if the keytab has a key there, and otherwise in that of the first key.
	Principal string
}

// Client reads the files as they are now. It contacts nobody.
func (l Login) Client() (*client.Client, error) {
	text, err := textfile.Read(l.Config)
	if err != nil {
		return nil, fmt.Errorf("read the Kerberos configuration: %w", err)
	}
	realms, err := config.NewFromString(string(text))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("read the Kerberos configuration: %w", err)
	}
	withoutFAST := client.DisablePAFXFAST(true) // Active Directory does not take it.
	if l.Keytab == "" {
		cache := new(credentials.CCache)
		if err := loadKeys("ticket cache", l.Cache, cache.Unmarshal); err != nil {
			return nil, err
		}
		login, err := client.NewFromCCache(cache, realms, withoutFAST)
		if err != nil {
			return nil, fmt.Errorf("use the ticket cache: %w", err)
		}
		return login, nil
	}
	keys := keytab.New()
	if err := loadKeys("keytab", l.Keytab, keys.Unmarshal); err != nil {
		return nil, err
	}
	if len(keys.Entries) == 0 {
		return nil, fmt.Errorf("%s is not a keytab with a key", l.Keytab)
	}
	first := keys.Entries[0].Principal
	name, realm, _ := strings.Cut(cmp.Or(l.Principal, strings.Join(first.Components, "/")), "@")
	for _, entry := range keys.Entries {
		if l.Principal != "" && entry.Principal.Realm == realms.LibDefaults.DefaultRealm {
			realm = cmp.Or(realm, entry.Principal.Realm)
		}
	}
	return client.NewWithKeytab(name, cmp.Or(realm, first.Realm), keys, realms, withoutFAST), nil
}

// loadKeys hides what parse says of a damaged file: gokrb5 quotes the keys in its errors, or panics.
func loadKeys(kind, path string, parse func([]byte) error) (err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the %s: %w", kind, err)
	}
	defer func() {
		if recover() != nil || err != nil {
			err = fmt.Errorf("%s is not a %s, or is damaged", path, kind)
		}
	}()
	return parse(content)
}
