package server

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// The metrics name no role and no statement, since whoever can reach the address can read it.
type metrics struct {
	*prometheus.Registry
	admitted, refused prometheus.Counter
	deadlocks         prometheus.Counter
	errors            *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	logins := with.NewCounterVec(prometheus.CounterOpts{Name: "pgshunt_logins_total", Help: "Logins, by their result."}, []string{"result"})
	return &metrics{
		Registry: registry, admitted: logins.WithLabelValues("admitted"), refused: logins.WithLabelValues("refused"),
		deadlocks: with.NewCounter(prometheus.CounterOpts{
			Name: "pgshunt_deadlocks_total", Help: "Transactions that were aborted to end a deadlock across databases.",
		}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "pgshunt_errors_total", Help: "Errors sent to clients, by the first two characters of the SQLSTATE.",
		}, []string{"class"}),
	}
}

// countError counts by class, since a function can raise any of 60 million codes.
func (m *metrics) countError(code string) {
	if counter, err := m.errors.GetMetricWithLabelValues(code[:min(len(code), 2)]); err == nil {
		counter.Inc()
	}
}

// Metrics is where to register more metrics for Handler to serve.
func (s *Server) Metrics() prometheus.Registerer { return s.metrics }

// Handler serves /metrics, /healthz and /readyz.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.readiness(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

// readiness says why a client could not log in. A target that is down is no reason: no other router would do better.
func (s *Server) readiness() error {
	switch {
	case s.gate.IsShut():
		return errors.New("the router is shutting down")
	case !s.cluster.Watcher.HomeIsUp():
		return errors.New("home does not answer")
	}
	return nil
}
