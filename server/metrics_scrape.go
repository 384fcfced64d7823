package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgshunt/pgshunt/mapping"
)

// A scraped is a metric whose value is read from the server at each scrape.
type scraped struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) scraped {
	return scraped{prometheus.NewDesc("pgshunt_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) scraped {
	return scraped{prometheus.NewDesc("pgshunt_"+name, help, labels, nil), prometheus.CounterValue}
}

func (m scraped) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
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

	commitsCounter = counter("two_phase_commits_total", "Commits that spanned databases, by what the client was told.", "result")
	inDoubtGauge   = gauge("in_doubt_transactions",
		"Transactions that have stayed prepared on a target for over half a second.", "database")
	recoveredCounter = counter("recovered_transactions_total", "Transactions in doubt that this router has finished.")

	replicaLagGauge     = gauge("replica_lag_bytes", "WAL that a replica had yet to replay when last checked.", "database")
	replicaReadsCounter = counter("replica_reads_total", "Reads that were sent to a replica.", "database")
	fallbacksCounter    = counter("replica_fallbacks_total", "Reads that were left to a target because no replica was ready.", "database")
)

func (s *Server) collect(out chan<- prometheus.Metric) {
	waits, waited := s.cluster.Pool.Waited()
	out <- readyGauge.of(oneIf(s.readiness() == nil))
	out <- maxClientsGauge.of(float64(s.clients.limit))
	out <- waitsCounter.of(float64(waits))
	out <- waitedCounter.of(waited.Seconds())
	out <- compiledCounter.of(float64(s.Parsed()))

	var clients [stateCount]float64
	for _, entry := range s.clients.all() {
		clients[entry.client.state.load()]++
	}
	for each := range stateCount {
		out <- clientsGauge.of(clients[each], each.String())
	}
	s.collectDatabases(out)
	s.collectCommits(out)
	s.collectReplicas(out)
}

func (s *Server) collectDatabases(out chan<- prometheus.Metric) {
	layout := s.cluster.Watcher.Snapshot()
	out <- layoutGauge.of(float64(layout.Version))
	up := map[string]bool{layout.DatabaseName(mapping.Home): s.cluster.Watcher.HomeIsUp()}
	for db := range layout.Targets {
		up[layout.DatabaseName(db)] = layout.Up.Has(db)
	}
	for _, target := range s.cluster.Replicas.Statuses() {
		for _, r := range target.Replicas {
			up[r.Name] = r.Serving
		}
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

func (s *Server) collectCommits(out chan<- prometheus.Metric) {
	counts := s.cluster.Commits.Counts()
	out <- commitsCounter.of(float64(counts.Committed), "committed")
	out <- commitsCounter.of(float64(counts.RolledBack), "rolled back")
	out <- commitsCounter.of(float64(counts.Unknown), "unknown")
	out <- recoveredCounter.of(float64(counts.Recovered))
	for db, target := range s.cluster.Watcher.Snapshot().Targets {
		out <- inDoubtGauge.of(float64(counts.InDoubt[db]), target.Name)
	}
}

func (s *Server) collectReplicas(out chan<- prometheus.Metric) {
	lag, reads := map[string]uint64{}, map[string]uint64{} // by name, since one server may be listed under two logins
	for _, target := range s.cluster.Replicas.Statuses() {
		out <- fallbacksCounter.of(float64(target.Fallbacks), target.Target)
		for _, r := range target.Replicas {
			lag[r.Name] = r.LagBytes
			reads[r.Name] += r.Reads
		}
	}
	for name := range lag {
		out <- replicaLagGauge.of(float64(lag[name]), name)
		out <- replicaReadsCounter.of(float64(reads[name]), name)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
