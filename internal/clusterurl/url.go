// Package clusterurl reads the URL of a cluster, for OpenURL and for the commands.
//
// It does not use net/url, which takes only one host and quotes the URL in its errors. Any piece of a
// malformed URL may be part of a password, so errors here name the setting at fault and quote no value.
package clusterurl

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/netio"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/textfile"
)

// packages names the folder under drivers that registers each scheme.
var packages = map[string]string{"embedded": "embedded", "fluss": "fluss", "hbase": "hbase", "hbase+zk": "hbase", "kafka": "kafka"}

// registered is written only while packages are initialized.
var registered = map[string]func(*URL) (driver.Driver, error){}

// Register is called by a driver's init function. newDriver must call [URL.Read].
func Register(scheme string, newDriver func(*URL) (driver.Driver, error)) {
	registered[scheme] = newDriver
}

// A URL is scheme://[user[:password]@]host:port,...[/path][?name=value&...].
type URL struct {
	Scheme string
	Seeds  []string
	// Path is empty or starts with a slash.
	Path string
	// SecretVariable, unless empty, names the environment variable with the secret of a login that has no other.
	SecretVariable string

	password string
	// given is in the order of the URL, followed by the flags.
	given    []pair
	hasFlags bool
	client   settings.Settings
}

// A pair is one setting as the user gave it. Its label is the name, or the flag that stood for it.
type pair struct{ name, value, label string }

// Resolve returns the driver that a URL describes, and its client's options. It contacts nobody.
func Resolve(text string) (driver.Driver, func(*settings.Settings), error) {
	u, err := Parse(text)
	if err != nil {
		return nil, nil, err
	}
	d, err := u.Driver()
	return d, u.Configure, err
}

// Parse splits a URL into its parts. [URL.Driver] checks the settings.
func Parse(text string) (*URL, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, textfile.ByteOrderMark))
	scheme, rest, _ := strings.Cut(text, "://")
	u := &URL{Scheme: strings.ToLower(scheme), client: settings.Default()}
	at := strings.LastIndex(rest, "@")
	login, address := rest[:max(at, 0)], rest[at+1:]
	switch {
	case text == "":
		return nil, errors.New("the URL is empty")
	case packages[u.Scheme] == "":
		return nil, fmt.Errorf("the URL does not start with %s://", strings.Join(slices.Sorted(maps.Keys(packages)), ":// or "))
	case strings.ContainsAny(rest, "\r\n"):
		return nil, errors.New("the URL has more than one line")
	case strings.Contains(rest, "#"):
		return nil, errors.New("the URL has a #; write it as %23")
	case strings.ContainsAny(login, "/?"):
		return nil, errors.New("the URL has a / or ? before an @; in a password write them as %2F and %3F, and in a setting write @ as %40")
	}
	if at >= 0 {
		if err := u.parseLogin(login); err != nil {
			return nil, err
		}
	}
	address, query, _ := strings.Cut(address, "?")
	if err := u.parseAddress(address); err != nil {
		return nil, err
	}
	return u, u.parseQuery(query)
}

// Blank returns a URL without a cluster, whose [URL.Read] checks the client's options alone.
func Blank() *URL { return &URL{client: settings.Default()} }

// errEscape stands in for the error of net/url, which quotes what follows the percent sign.
var errEscape = errors.New("the URL has a % without two hexadecimal digits; write it as %25")

func (u *URL) parseLogin(login string) error {
	user, password, hasPassword := strings.Cut(login, ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	switch {
	case userErr != nil || passwordErr != nil:
		return errEscape
	case hasPassword && password == "":
		return errors.New("the URL's password is empty")
	case user != "" || !hasPassword: // A token comes without a user.
		u.given = append(u.given, pair{"user", user, "user"})
	}
	u.password = password
	return nil
}

func (u *URL) parseAddress(address string) error {
	list, path, _ := strings.Cut(address, "/")
	list, listErr := url.PathUnescape(list)
	path, pathErr := url.PathUnescape(strings.TrimSuffix(path, "/"))
	if listErr != nil || pathErr != nil {
		return errEscape
	}
	if path != "" {
		u.Path = "/" + path
	}
	u.Seeds = netio.TrimAddrs(strings.Split(list, ","))
	for i, seed := range u.Seeds {
		if !netio.ValidAddr(seed) || strings.ContainsFunc(seed, unicode.IsControl) {
			return fmt.Errorf("address %d of the URL is not host:port with a port from 1 to 65535", i+1)
		}
	}
	return nil
}

func (u *URL) parseQuery(query string) error {
	for field := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(field, "=")
		value, err := url.PathUnescape(value) // A plus sign stays one, as in a file's name.
		if err != nil {
			return errEscape
		}
		u.given = append(u.given, pair{name, value, name})
	}
	return nil
}

// Override gives a setting the value of a command's flag, in place of the URL's own.
func (u *URL) Override(name, value, flag string) {
	u.given = append(slices.DeleteFunc(u.given, func(p pair) bool { return p.name == name }), pair{name, value, flag})
	u.hasFlags = true
}

// Value returns a setting as it was given, or "" if it was not.
func (u *URL) Value(name string) string { return u.find(name).value }

// Label returns what an error should call a setting: its flag, if the user is working with flags.
func (u *URL) Label(name string) string { return u.find(name).label }

func (u *URL) find(name string) pair {
	if i := slices.IndexFunc(u.given, func(p pair) bool { return p.name == name }); i >= 0 {
		return u.given[i]
	}
	if u.hasFlags {
		return pair{label: "--" + name}
	}
	return pair{label: name}
}

// Driver checks the settings, reads the TLS files and the secret, and returns the driver.
func (u *URL) Driver() (driver.Driver, error) {
	newDriver := registered[u.Scheme]
	if newDriver == nil {
		return nil, fmt.Errorf(`%s:// needs its driver: add import _ "github.com/sluice/sluice/drivers/%s"`, u.Scheme, packages[u.Scheme])
	}
	return newDriver(u)
}

// Configure is the client's first option, once Driver has succeeded. It replaces all of s.
func (u *URL) Configure(s *settings.Settings) { *s = u.client }

// String names the cluster without the login and the settings, so it is safe to show.
func (u *URL) String() string { return u.Scheme + "://" + strings.Join(u.Seeds, ",") + u.Path }
