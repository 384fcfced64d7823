package server

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pgshunt/pgshunt/mapping"
)

// The metrics name no role and no statement, since whoever can reach the address can read it.
type metrics struct {
	*prometheus.Registry
	admitted, refused prometheus.Counter
	errors            *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	logins := with.NewCounterVec(prometheus.CounterOpts{Name: "pgshunt_logins_total", Help: "Logins, by their result."}, []string{"result"})
	return &metrics{
		Registry: registry, admitted: logins.WithLabelValues("admitted"), refused: logins.WithLabelValues("refused"),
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

// A reading is a metric that is read off the server at each scrape.
type reading struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) reading {
	return reading{prometheus.NewDesc("pgshunt_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string) reading {
	return reading{prometheus.NewDesc("pgshunt_"+name, help, nil, nil), prometheus.CounterValue}
}

func (r reading) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(r.desc, r.kind, value, labels...)
}

var (
	readyGauge       = gauge("ready", "1 if clients can log in.")
	clientsGauge     = gauge("clients", "Clients that are logged in, by what they are doing.", "state")
	maxClientsGauge  = gauge("max_clients", "How many clients may be logged in.")
	upGauge          = gauge("database_up", "1 if the database answered when last tried, or the replica is serving.", "database")
	layoutGauge      = gauge("layout_version", "The version of the layout that the router serves by.")
	connectionsGauge = gauge("pool_connections", "Pooled connections, of all roles.", "database", "state")
	waitingGauge     = gauge("pool_waiting", "Clients that are waiting for a free connection.", "database")
	waitsCounter     = counter("pool_waits_total", "Waits for a free connection.")
	waitedCounter    = counter("pool_wait_seconds_total", "Time spent waiting for a free connection.")
	compiledCounter  = counter("compilations_total", "Statements that were parsed, since the plan cache did not have them.")
)

func (s *Server) collect(out chan<- prometheus.Metric) {
	waits, waited := s.cluster.Pool.Waited()
	out <- readyGauge.of(oneIf(s.readiness() == nil))
	out <- maxClientsGauge.of(float64(s.clients.limit))
	out <- waitsCounter.of(float64(waits))
	out <- waitedCounter.of(waited.Seconds())
	out <- compiledCounter.of(float64(s.Parsed()))

	var clients [states]float64
	for _, entry := range s.clients.all() {
		clients[entry.client.state.load()]++
	}
	for each := range states {
		out <- clientsGauge.of(clients[each], each.String())
	}
	s.collectDatabases(out)
}

func (s *Server) collectDatabases(out chan<- prometheus.Metric) {
	layout := s.cluster.Watcher.Snapshot()
	out <- layoutGauge.of(float64(layout.Version))
	up := map[string]bool{layout.DatabaseName(mapping.Home): s.cluster.Watcher.HomeIsUp()}
	for db := range layout.Targets {
		up[layout.DatabaseName(db)] = layout.Up.Has(db)
	}
	for _, r := range s.cluster.Replicas.Statuses() {
		up[r.Name] = r.Serving != nil
	}
	sums := map[string]poolRow{}
	for _, row := range s.poolRows() {
		sum := sums[row.Database]
		sums[row.Database] = poolRow{InUse: sum.InUse + row.InUse, Idle: sum.Idle + row.Idle, Waiting: sum.Waiting + row.Waiting}
	}
	for name := range up {
		out <- upGauge.of(oneIf(up[name]), name)
		out <- connectionsGauge.of(float64(sums[name].InUse), name, "in use")
		out <- connectionsGauge.of(float64(sums[name].Idle), name, "idle")
		out <- waitingGauge.of(float64(sums[name].Waiting), name)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
