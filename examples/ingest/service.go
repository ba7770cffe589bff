package main

import (
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
	"github.com/sluice/sluice/spool"
)

const maxEvent = 256 << 10

type service struct {
	spool *spool.Spool
	table string
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", s.ingest)
	mux.Handle("/debug/sluice", monitor.Handler(s.spool.Stats))
	return mux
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

	// TryAdd waits for the disk, but not for room, so a full spool ties up no request.
	switch err := s.spool.TryAdd(record); {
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
