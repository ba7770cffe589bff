package target

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/settings"
)

// Client returns the options that the target's client is opened with.
func (t *Target) Client() settings.Settings {
	s := settings.Default()
	if t.Option != nil {
		t.Option(&s)
	}
	return s
}

// Options returns the settings in force that bear on speed, by their names in a URL.
// It picks each by name, so that no user, secret or path is among them.
func (t *Target) Options() map[string]string {
	client := t.Client()
	options := map[string]string{
		"linger":              client.Linger.String(),
		"memory-limit":        strconv.FormatInt(client.MemoryLimit, 10),
		"request-timeout":     client.RequestTimeout.String(),
		"location-max-age":    client.LocationMaxAge.String(),
		"requests-per-second": strconv.FormatFloat(client.RequestsPerSecond, 'f', -1, 64),
		"bytes-per-second":    strconv.FormatFloat(client.BytesPerSecond, 'f', -1, 64),
	}
	if client.MaxRetries < math.MaxInt {
		options["max-retries"] = strconv.Itoa(client.MaxRetries)
	}
	if t.url == nil {
		return options
	}
	value := func(name string) string { return strings.ToLower(t.url.Value(name)) }
	isTrue := func(text string) bool {
		on, _ := strconv.ParseBool(text) // The URL's parser has checked it.
		return on
	}
	for _, name := range []string{"auth", "max-request-bytes", "max-record-bytes", "transaction-timeout", "durability", "ttl"} {
		if value(name) != "" {
			options[name] = value(name)
		}
	}
	options["tls"] = strconv.FormatBool(isTrue(value("tls")) || value("tls-ca")+value("tls-cert")+value("tls-server-name") != "")
	if t.url.Scheme == "kafka" {
		options["compression"], options["acks"] = cmp.Or(value("compression"), "none"), cmp.Or(value("acks"), "all")
		options["idempotent"] = strconv.FormatBool(options["acks"] != "1" && isTrue(cmp.Or(value("idempotent"), "true")))
	}
	return options
}
