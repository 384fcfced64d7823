// Package server speaks PostgreSQL's protocol to clients.
//
// Each client has one goroutine, which owns its connection, its protocol state and its session.
// That goroutine ends when the client leaves or the server's context ends.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/deadlock"
	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/reshape/sweep"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// DefaultGatherMemory is how much memory all gathered rows may take before they spill to temporary files.
	DefaultGatherMemory = 32 << 20
	// DefaultMaxGathered is how much one statement may gather. PostgreSQL takes no message of 1 GiB or more.
	DefaultMaxGathered = 1000 << 20
	// DefaultMaxClients is how many clients may be logged in at once.
	DefaultMaxClients = 20000
	// spareSockets is how many connections are accepted beyond the clients' limit, for cancel requests and logins to be refused.
	spareSockets = 1000
)

// Config says what a Server serves. Zero values mean the defaults.
type Config struct {
	Home       string
	PoolSize   int
	MaxClients int
	// PoolTimeout bounds the wait for a free connection, and LoginTimeout a client's login.
	PoolTimeout, LoginTimeout time.Duration
	// PoolIdle and PoolLifetime bound how long a pooled connection stays open unused, and at all.
	PoolIdle, PoolLifetime time.Duration
	TLS                    *tls.Config
	HBA                    *hba.File
	// DrainTimeout bounds a drain. Statements that take LogSlow or longer are logged, unless it is zero.
	DrainTimeout, LogSlow time.Duration
	// GatherMemory and MaxGathered are in bytes.
	GatherMemory, MaxGathered int64
	// NoPushdown turns the planner's rules off, so that whole tables are gathered. Tests compare the rules' answers with that.
	NoPushdown bool
	Log        zerolog.Logger
}

// A Server is a router.
type Server struct {
	config  Config
	cluster *session.Cluster
	engine  *executor.Engine
	gate    *login.Gate
	clients registry
	sockets atomic.Int64
	running sync.WaitGroup
	// predecessor, if not nil, takes the cancel requests that are for none of the clients.
	predecessor predecessor

	metrics  *metrics
	recorder *stats.Recorder

	draining sync.Once
	drains   chan drainReason // gets one value
}

// New connects to home and reads the layout. Serve or Close releases what it holds.
func New(ctx context.Context, config Config) (*Server, error) {
	home, err := endpoint.Parse(config.Home)
	if err != nil {
		return nil, fmt.Errorf("home's URL is not valid: %w", err)
	}
	watcher, err := watch.Start(ctx, home, config.Log)
	if err != nil {
		return nil, err
	}
	cache, err := compiler.New()
	if err != nil {
		watcher.Close()
		return nil, err
	}
	s := &Server{
		config:  config,
		metrics: newMetrics(),
		drains:  make(chan drainReason, 1),
		clients: registry{limit: cmp.Or(config.MaxClients, DefaultMaxClients)},
		cluster: &session.Cluster{
			Home: home, Watcher: watcher, Replicas: replica.Start(ctx, watcher, config.Log),
			Pool: pool.New(pool.Limits{
				Size: config.PoolSize, Wait: config.PoolTimeout, Idle: config.PoolIdle, Lifetime: config.PoolLifetime,
			}),
			Commits: commit.Start(home, watcher, config.Log),
		},
		engine: &executor.Engine{
			Compiler:    cache,
			Budget:      spool.NewBudget(cmp.Or(config.GatherMemory, DefaultGatherMemory)),
			MaxGathered: cmp.Or(config.MaxGathered, DefaultMaxGathered),
		},
	}
	s.gate = login.NewGate(login.Config{
		Home: home, TLS: config.TLS, HBA: config.HBA, Timeout: config.LoginTimeout,
		Verifier: s.verifier, Differs: s.verifiersDiffer,
	})
	s.recorder = stats.NewRecorder(s.metrics, config.LogSlow)
	s.engine.Activity = s.activity
	s.metrics.MustRegister(prometheus.CollectorFunc(s.collect))
	if config.NoPushdown {
		s.engine.Floor = "pushdown is off"
	}
	return s, nil
}

func (s *Server) verifier(ctx context.Context, role string) (verifier string, err error) {
	err = s.cluster.Watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) error {
		verifier, err = login.ReadVerifier(ctx, home, role)
		return err
	})
	return verifier, err
}

// HomeID is the same for all routers of one home.
func (s *Server) HomeID() string { return s.cluster.Watcher.Snapshot().RouterID }

// SetTLS replaces Config.TLS for later logins.
func (s *Server) SetTLS(config *tls.Config) { s.gate.SetTLS(config) }

// SetHBA replaces Config.HBA for later logins.
func (s *Server) SetHBA(rules *hba.File) { s.gate.SetHBA(rules) }

// CheckAddress says why Serve would refuse to listen on an address, if it would.
func (s *Server) CheckAddress(address net.Addr) error {
	if tcp, ok := address.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && s.config.HBA == nil {
		return fmt.Errorf("listening on %s, beyond loopback, needs --hba: home cannot see a client's address", address)
	}
	return nil
}

// Parsed returns how many statements have been parsed, rather than found in the plan cache.
func (s *Server) Parsed() uint64 { return s.engine.Compiler.Compiled() }

// Close releases a server that is not serving.
func (s *Server) Close() {
	s.cluster.Pool.Close()
	s.cluster.Replicas.Close()
	s.cluster.Commits.Close()
	s.cluster.Watcher.Close()
	s.engine.Compiler.Close()
}

// shutdownTimeout is how long clients' goroutines get to roll back before their connections to the databases are cut.
const shutdownTimeout = 3 * time.Second

// Serve serves clients until ctx or a drain ends. It then closes the listener, every connection and the server.
// Closing the listener says that another router has taken over, and starts a drain.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.Close()
	defer listener.Close()
	if err := s.CheckAddress(listener.Addr()); err != nil {
		return err
	}
	s.predecessor, _ = listener.(predecessor)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.config.Log.Info().Stringer("address", listener.Addr()).Msg("serving")
	s.running.Go(func() { s.drain(ctx); stop() })
	s.running.Go(func() { s.cluster.Pool.Run(ctx) })
	s.running.Go(func() { s.clients.cancelAbandoned(ctx) })
	s.running.Go(func() { s.clients.freeMemoryWhenIdle(ctx) })
	detector := deadlock.Detector{Watcher: s.cluster.Watcher, Stalled: s.cluster.Stalled, Ended: s.metrics.deadlocks.Inc, Log: s.config.Log}
	s.running.Go(func() { detector.Run(ctx) })
	s.running.Go(func() { sweep.Abandoned(ctx, s.cluster.Watcher, s.config.Log) })
	s.running.Go(func() { roles.Keep(ctx, s.cluster.Watcher, s.config.Log) })
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			s.sockets.Add(1) // here, so that a drain cannot overlook it
			s.running.Go(func() { s.handle(ctx, wire.Socket(conn)) })
		case !errors.Is(err, net.ErrClosed): // out of descriptors, most likely; those connected go on
			s.config.Log.Error().Err(err).Msg("cannot accept a connection")
			time.Sleep(100 * time.Millisecond)
		case ctx.Err() == nil:
			s.startDrain(takenOver)
			<-ctx.Done()
		}
	}
	defer time.AfterFunc(shutdownTimeout, s.cluster.Pool.Close).Stop()
	s.running.Wait()
	s.config.Log.Info().Msg("stopped")
	return nil
}
