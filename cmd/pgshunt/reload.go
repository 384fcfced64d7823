package main

import (
	"crypto/tls"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/server"
)

// loginFiles are read at the start and at each SIGHUP.
type loginFiles struct {
	TLSCert string `placeholder:"FILE" predictor:"file" and:"tls" help:"Certificate to offer clients, in PEM."`
	TLSKey  string `placeholder:"FILE" predictor:"file" and:"tls" help:"Its private key, in PEM."`
	HBA     string `placeholder:"FILE" predictor:"file" help:"Who may connect from where, in pg_hba.conf's format."`
}

func (f loginFiles) read(config *server.Config) (err error) {
	if f.TLSCert != "" {
		config.TLS, err = f.readTLS()
	}
	if f.HBA != "" && err == nil {
		config.HBA, err = hba.Load(f.HBA)
	}
	return err
}

func (f loginFiles) readTLS() (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// A reloader gives a router new login files. If one is bad, its old contents stay in force, and the other is still read.
type reloader struct {
	files   loginFiles
	router  *server.Server
	log     zerolog.Logger
	failing *prometheus.GaugeVec
	expiry  prometheus.Gauge // nil without TLS
}

func newReloader(files loginFiles, router *server.Server, config server.Config) *reloader {
	with := promauto.With(router.Metrics())
	r := &reloader{files: files, router: router, log: config.Log, failing: with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "pgshunt_reload_failed", Help: "1 if the last SIGHUP could not read the file, and an older one is in force.",
	}, []string{"file"})}
	if config.TLS != nil {
		r.expiry = with.NewGauge(prometheus.GaugeOpts{
			Name: "pgshunt_certificate_expiry_timestamp_seconds", Help: "When the certificate that clients are offered expires.",
		})
		r.noteExpiry(config.TLS)
	}
	return r
}

func (r *reloader) noteExpiry(config *tls.Config) {
	if leaf := config.Certificates[0].Leaf; leaf != nil {
		r.expiry.Set(float64(leaf.NotAfter.Unix()))
	}
}

func (r *reloader) reload() {
	if r.files == (loginFiles{}) {
		r.log.Info().Msg("nothing to reload: there is no --tls-cert and no --hba")
	}
	if r.files.TLSCert != "" {
		config, err := r.files.readTLS()
		if err == nil {
			r.router.SetTLS(config)
			r.noteExpiry(config)
		}
		r.report("tls-cert", r.files.TLSCert, err)
	}
	if r.files.HBA != "" {
		rules, err := hba.Load(r.files.HBA)
		if err == nil {
			r.router.SetHBA(rules)
		}
		r.report("hba", r.files.HBA, err)
	}
}

func (r *reloader) report(flag, path string, err error) {
	if err != nil {
		r.failing.WithLabelValues(flag).Set(1)
		r.log.Error().Err(err).Str("file", path).Msgf("cannot reload --%s; the old one stays in force", flag)
		return
	}
	r.failing.WithLabelValues(flag).Set(0)
	r.log.Info().Str("file", path).Msgf("reloaded --%s", flag)
}
