package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
)

const maxEvent = 256 << 10

type service struct {
	client *sluice.Client
	table  string
	dead   *deadLetters
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /events", s.ingest)
	mux.Handle("/debug/sluice", monitor.Handler(s.client.Stats))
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

	// TrySend never waits, so a bucket that is held back ties up no request.
	switch err := s.client.TrySend(record, s.dead.keepIfFailed); {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, sluice.ErrFull):
		// This is what is left of the hold. Room comes just after its end, hence the next whole second.
		wait, _ := sluice.RetryAfter(err)
		w.Header().Set("Retry-After", strconv.Itoa(int(wait/time.Second)+1))
		http.Error(w, "no room for the event", http.StatusTooManyRequests)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// drain ends the requests first, so that all they queue is sent. They get only half of the time, or one
// slow request would leave Close a context that has ended. What Close cuts short becomes dead letters.
func (s *service) drain(endRequests func(context.Context) error, limit time.Duration) error {
	all, cancelAll := context.WithTimeout(context.Background(), limit)
	defer cancelAll()
	half, cancelHalf := context.WithTimeout(all, limit/2)
	defer cancelHalf()
	return errors.Join(endRequests(half), s.client.Close(all), s.dead.failure())
}
