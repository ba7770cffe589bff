package monitor

import (
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"

	"github.com/sluice/sluice"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").
	Funcs(template.FuncMap{"clip": clip, "size": size, "span": span, "longest": longestHolds}).
	Parse(pageSource))

// Handler serves a page of current rates and latency, and of what is held back, why, and until when, at whichever path
// it is given. Its charts have the last five minutes, as far as somebody had the page open.
// The page refreshes itself, loads nothing else, and lists only the worst 100 of the
// buckets, nodes and tables. With ?format=json the answer is the whole of Stats instead.
//
// It shows names, addresses and servers' messages to whoever can reach it.
func Handler(stats func() sluice.Stats) http.Handler {
	var past history
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		// Neither encoder fails unless the reader has gone, and then nobody can be told.
		switch format := r.URL.Query().Get("format"); {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "the method must be GET or HEAD", http.StatusMethodNotAllowed)
		case format == "json":
			header.Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(stats())
		case format == "":
			s, now, samples := past.take(stats)
			p := newPage(s, now)
			p.Charts, p.Nonce = drawCharts(samples), rand.Text()
			header.Set("Content-Type", "text/html; charset=utf-8")
			header.Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'nonce-%s'", p.Nonce))
			_ = pageTemplate.Execute(w, p)
		default:
			http.Error(w, "format must be json, or left out", http.StatusBadRequest)
		}
	})
}
