package clusterurl

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Setting parses one value of a URL, and stores it. Its error goes after the setting's name.
type Setting func(value string) error

// A System is what one driver takes from a URL, besides the client's options.
type System struct {
	// Name is the subject of a sentence, such as "Kafka".
	Name     string
	Settings map[string]Setting
	// Mechanisms are those of the package's Mechanisms that the system has.
	Mechanisms []string
	// TrustsUser says that the system takes a user's name without proof.
	HasTLS, HasPath, TrustsUser bool
}

// Read stores each setting, and returns the way into the cluster. It stops at the first
// setting that is wrong, because what follows "password=" may be more of that password.
func (u *URL) Read(system System) (Access, error) {
	if u.Path != "" && !system.HasPath {
		return Access{}, fmt.Errorf("a %s:// URL takes no path; each record names its table", u.Scheme)
	}
	a := &accessSettings{url: u}
	known := u.clientSettings()
	maps.Copy(known, a.settings(system))
	maps.Copy(known, system.Settings)
	for i, p := range u.given {
		switch {
		case p.name == "password" || p.name == "secret" || p.name == "token":
			return Access{}, fmt.Errorf("%s is not a setting; write user:password@ before the hosts, or give secret-file", p.name)
		case known[p.name] == nil:
			return Access{}, fmt.Errorf("%s has no setting %.40q; it has %s", system.Name, p.label, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case slices.ContainsFunc(u.given[:i], func(earlier pair) bool { return earlier.name == p.name }):
			return Access{}, fmt.Errorf("%s is given twice", p.label)
		case p.value == "": // An unset variable looks like this, and must not turn security off.
			return Access{}, fmt.Errorf("%s is empty", p.label)
		}
		if err := known[p.name](p.value); err != nil {
			return Access{}, fmt.Errorf("%s %w", p.label, err)
		}
		if err := u.client.Validate(); err != nil {
			return Access{}, fmt.Errorf("%s is out of range: %w", p.label, err)
		}
	}
	return a.access(system)
}

func (u *URL) clientSettings() map[string]Setting {
	s := &u.client
	return map[string]Setting{
		"lazy":                Bool(&s.LazyConnect),
		"linger":              Duration(&s.Linger),
		"memory-limit":        Bytes(&s.MemoryLimit),
		"request-timeout":     Duration(&s.RequestTimeout),
		"delivery-timeout":    Duration(&s.DeliveryTimeout),
		"max-retries":         parsed(&s.MaxRetries, strconv.Atoi, "a whole number"),
		"location-max-age":    Duration(&s.LocationMaxAge),
		"requests-per-second": parsed(&s.RequestsPerSecond, func(v string) (float64, error) { return strconv.ParseFloat(v, 64) }, "a number"),
		"bytes-per-second":    Bytes(&s.BytesPerSecond),
	}
}

// parsed drops the error of parse, which would quote the value.
func parsed[T any](to *T, parse func(string) (T, error), want string) Setting {
	return func(value string) (err error) {
		if *to, err = parse(value); err != nil {
			return errors.New("must be " + want)
		}
		return nil
	}
}

// Text takes any value.
func Text(to *string) Setting {
	return func(value string) error {
		*to = value
		return nil
	}
}

// Bool takes true or false.
func Bool(to *bool) Setting { return parsed(to, strconv.ParseBool, "true or false") }

// Duration takes a number with a unit.
func Duration(to *time.Duration) Setting {
	return parsed(to, time.ParseDuration, "a duration, such as 5ms or 30s")
}

// Choice takes one of the names, and stores its index.
func Choice[T ~uint8](to *T, names ...string) Setting {
	return func(value string) error {
		i := slices.Index(names, strings.ToLower(value))
		if i < 0 {
			return errors.New("must be one of " + strings.Join(names, ", "))
		}
		*to = T(i)
		return nil
	}
}

var byteUnits = map[string]uint64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}

// Bytes takes a whole number, with or without a unit.
func Bytes[T int | int64 | float64](to *T) Setting {
	return func(value string) error {
		name := strings.TrimLeft(value, "0123456789")
		count, err := strconv.ParseUint(strings.TrimSuffix(value, name), 10, 64)
		unit := byteUnits[strings.ToLower(name)]
		if err != nil || unit == 0 || count > math.MaxInt/unit {
			return errors.New("must be a whole number of bytes, KiB, MiB, GiB, kB, MB or GB, such as 64MiB")
		}
		*to = T(count * unit)
		return nil
	}
}
