// Package monitor shows a client's statistics as OpenTelemetry metrics, as a live page and as JSON.
//
//	registration, err := monitor.RegisterMetrics(otel.GetMeterProvider(), client.Stats)
//	http.Handle("/debug/sluice", monitor.Handler(client.Stats))
//
// Both take a snapshot when they are asked, and cost nothing in between.
package monitor

import (
	"fmt"
	"strings"
)

// maxText is how many characters of a name or a server's message are shown.
const maxText = 300

// clip makes text from outside valid UTF-8, and of bounded length.
func clip(text string) string {
	short := fmt.Sprintf("%.*s", maxText, text)
	if len(short) < len(text) {
		short += "…"
	}
	return strings.ToValidUTF8(short, "\uFFFD")
}
