package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/port"
	"github.com/pgshunt/pgshunt/server"
)

// defaults fills the ${...} in the flags' tags.
var defaults = kong.Vars{
	"version":       versionLine(),
	"listen":        "127.0.0.1:6432",
	"drain_timeout": server.DefaultDrainTimeout.String(),
	"pool_size":     strconv.Itoa(pool.DefaultSize),
	"pool_timeout":  pool.DefaultWait.String(),
	"pool_idle":     pool.DefaultIdle.String(),
	"pool_lifetime": pool.DefaultLifetime.String(),
	"max_clients":   strconv.Itoa(server.DefaultMaxClients),
	"login_timeout": login.DefaultTimeout.String(),
	"gather_memory": strconv.Itoa(server.DefaultGatherMemory >> 20),
	"max_gathered":  strconv.Itoa(server.DefaultMaxGathered >> 20),
}

type serve struct {
	Home         string        `required:"" placeholder:"URL" help:"The router's own database."`
	Listen       string        `default:"${listen}" help:"Address to listen on. Beyond loopback it needs --hba."`
	TakeOver     bool          `help:"Replace a router of the same home that is listening there, which then drains."`
	DrainTimeout time.Duration `default:"${drain_timeout}" help:"How long open transactions get to end, after SIGTERM or a takeover."`
	Metrics      string        `placeholder:"ADDR" help:"Address on which to serve /metrics, /healthz and /readyz."`
	LogSlow      time.Duration `placeholder:"DURATION" help:"Log statements that take this long, such as 500ms, without their literals."`
	PoolSize     int           `default:"${pool_size}" help:"Connections for each database and role."`
	PoolTimeout  time.Duration `default:"${pool_timeout}" help:"How long a client waits for a free connection."`
	PoolIdle     time.Duration `default:"${pool_idle}" help:"How long an unused connection stays open."`
	PoolLifetime time.Duration `default:"${pool_lifetime}" help:"How long a connection is used again."`
	MaxClients   int           `default:"${max_clients}" help:"How many clients may be logged in at once."`
	LoginTimeout time.Duration `default:"${login_timeout}" help:"How long a client may take to log in."`
	Files        loginFiles    `embed:""`
	GatherMemory int64         `default:"${gather_memory}" help:"MiB that gathered rows may take before they spill to temporary files."`
	MaxGathered  int64         `default:"${max_gathered}" help:"MiB that one statement may gather, up to the default."`
}

func (c *serve) Validate() error {
	switch {
	case c.PoolSize < 1 || c.GatherMemory < 1 || c.MaxClients < 1:
		return errors.New("--pool-size, --max-clients and --gather-memory must be at least 1")
	case c.PoolTimeout <= 0 || c.LoginTimeout <= 0 || c.DrainTimeout <= 0:
		return errors.New("--pool-timeout, --login-timeout and --drain-timeout must be above zero")
	case c.PoolIdle <= 0 || c.PoolLifetime <= 0:
		return errors.New("--pool-idle and --pool-lifetime must be above zero")
	case c.LogSlow < 0:
		return errors.New("--log-slow must not be negative")
	case c.MaxGathered < 1 || c.MaxGathered > server.DefaultMaxGathered>>20:
		return fmt.Errorf("--max-gathered must be from 1 to %d", server.DefaultMaxGathered>>20)
	}
	return nil
}

func (c *serve) Run(env *environment) error {
	// Subscribing first keeps an early SIGHUP from ending the process.
	hangUps, resets := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	signal.Notify(resets, syscall.SIGUSR1)
	defer signal.Stop(resets)

	config := c.config(env.log)
	if err := c.Files.read(&config); err != nil {
		return err
	}
	router, err := server.New(env.ctx, config)
	if err != nil {
		return err
	}
	listener, err := c.listen(env, router)
	if err != nil {
		router.Close()
		return err
	}

	// The first stop signal ends env.ctx and starts the drain. The second ends ctx and cuts it short.
	ctx, halt := context.WithCancel(context.WithoutCancel(env.ctx))
	defer halt()
	defer context.AfterFunc(env.ctx, func() {
		again, stop := signal.NotifyContext(ctx, stopSignals...)
		defer stop()
		tellSystemd(env.log, daemon.SdNotifyStopping)
		router.Drain()
		<-again.Done()
		halt()
	})()
	go onSignal(ctx, hangUps, newReloader(c.Files, router, config).reload)
	go onSignal(ctx, resets, func() {
		router.ResetStatements()
		env.log.Info().Msg("emptied shunt.statements")
	})
	go listener.Offer(ctx, router.Cancel)
	if listener.Metrics != nil {
		defer serveMetrics(listener.Metrics, router, env.log).Close()
	}
	tellSystemd(env.log, daemon.SdNotifyReady)
	defer listener.AwaitPredecessor(ctx)
	return router.Serve(ctx, listener)
}

func (c *serve) config(log zerolog.Logger) server.Config {
	return server.Config{
		Home: c.Home, Log: log, LogSlow: c.LogSlow,
		MaxClients: c.MaxClients, LoginTimeout: c.LoginTimeout, DrainTimeout: c.DrainTimeout,
		PoolSize: c.PoolSize, PoolTimeout: c.PoolTimeout, PoolIdle: c.PoolIdle, PoolLifetime: c.PoolLifetime,
		GatherMemory: c.GatherMemory << 20, MaxGathered: c.MaxGathered << 20,
	}
}

// onSignal calls handle for each signal, until ctx ends.
func onSignal(ctx context.Context, signals <-chan os.Signal, handle func()) {
	for {
		select {
		case <-signals:
			handle()
		case <-ctx.Done():
			return
		}
	}
}

// listen comes after all else that can fail, since a router whose port is taken over does not take it back.
func (c *serve) listen(env *environment, router *server.Server) (_ *port.Port, err error) {
	config := port.Config{Home: router.HomeID(), TakeOver: c.TakeOver, Log: env.log}
	if config.Clients, err = net.ResolveTCPAddr("tcp", c.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if c.Metrics != "" {
		if config.Metrics, err = net.ResolveTCPAddr("tcp", c.Metrics); err != nil {
			return nil, fmt.Errorf("--metrics: %w", err)
		}
	}
	if err := router.CheckAddress(config.Clients); err != nil {
		return nil, err
	}
	return port.Listen(env.ctx, config)
}

func serveMetrics(listener net.Listener, router *server.Server, log zerolog.Logger) *http.Server {
	promauto.With(router.Metrics()).NewGauge(prometheus.GaugeOpts{
		Name: "pgshunt_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version()},
	}).Set(1)
	const timeout = 10 * time.Second
	web := &http.Server{Handler: router.Handler(), ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 2 * time.Minute}
	log.Info().Stringer("address", listener.Addr()).Msg("serving metrics")
	go func() {
		switch err := web.Serve(listener); {
		case errors.Is(err, net.ErrClosed): // it has been taken over, and scrapers should move to the new router
			web.SetKeepAlivesEnabled(false)
		case !errors.Is(err, http.ErrServerClosed):
			log.Error().Err(err).Msg("cannot serve metrics")
		}
	}()
	return web
}

// tellSystemd does nothing unless systemd started the router.
func tellSystemd(log zerolog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn().Err(err).Msg("cannot notify systemd")
	}
}
