package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
	"github.com/sluice/sluice/spool"
)

const (
	maxEvent = 256 << 10
	// roomWait is short, so that a full spool does not tie up requests.
	roomWait = 100 * time.Millisecond
	pingWait = 2 * time.Second
)

type service struct {
	spool *spool.Spool
	table string
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", s.ingest)
	mux.HandleFunc("GET /ready", s.ready)
	mux.HandleFunc("GET /cluster", s.cluster)
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("/debug/sluice", monitor.Handler(s.spool.Stats))
	return mux
}

// ready fails only while the spool's disk does. The spool is there to accept events during an outage of
// the cluster, which would otherwise take every instance out of service at once. A full spool
// stays ready too, so that callers get 429. A service without a spool would use Ping here.
func (s *service) ready(w http.ResponseWriter, _ *http.Request) {
	if failure := s.spool.Stats().Spool.Error; failure != "" {
		http.Error(w, failure, http.StatusServiceUnavailable)
	}
}

// cluster fails while no node answers or the login is refused. It is for alerts, and for checking a new deployment.
func (s *service) cluster(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), pingWait)
	defer cancel()
	if err := s.spool.Ping(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (s *service) ingest(w http.ResponseWriter, r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery) // URL.Query would drop a malformed key in silence
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	event, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEvent))
	if err != nil {
		status := http.StatusBadRequest
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			status = http.StatusRequestEntityTooLarge
		}
		http.Error(w, err.Error(), status)
		return
	}
	record := &sluice.Record{Table: s.table, Value: event}
	if key := query.Get("key"); key != "" {
		record.Key = []byte(key)
	}

	// The context carries the caller's trace, which the event's delivery continues.
	ctx, cancel := context.WithTimeout(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), roomWait)
	defer cancel()
	switch err := s.spool.Add(ctx, record); {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, sluice.ErrFull):
		w.Header().Set("Retry-After", "1") // Room may come at any time, and asking costs the cluster nothing.
		http.Error(w, "no room for the event", http.StatusTooManyRequests)
	case errors.Is(err, sluice.ErrTooLarge):
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
