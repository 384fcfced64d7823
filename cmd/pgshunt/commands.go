package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgshunt/pgshunt/demo"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/server"
)

var defaults = kong.Vars{
	"version":       versionLine(),
	"listen":        "127.0.0.1:6432",
	"pool_size":     strconv.Itoa(pool.DefaultSize),
	"pool_timeout":  pool.DefaultWait.String(),
	"max_clients":   strconv.Itoa(server.DefaultMaxClients),
	"login_timeout": login.DefaultTimeout.String(),
	"gather_memory": strconv.Itoa(server.DefaultGatherMemory >> 20),
	"max_gathered":  strconv.Itoa(server.DefaultMaxGathered >> 20),
}

type install struct {
	URL string `arg:"" help:"The database, as a libpq URL or key=value string."`
}

func (c *install) Run(env *environment) error {
	conn, err := pgconn.Connect(env.ctx, c.URL)
	if err != nil {
		return err
	}
	defer conn.Close(env.ctx)
	if err := mapping.Install(env.ctx, conn); err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.stdout, "The shunt schema is installed.")
	return err
}

type serve struct {
	Home         string        `required:"" placeholder:"URL" help:"The router's own database."`
	Listen       string        `default:"${listen}" help:"Address to listen on. Beyond loopback it needs --hba."`
	PoolSize     int           `default:"${pool_size}" help:"Connections for each database and role."`
	PoolTimeout  time.Duration `default:"${pool_timeout}" help:"How long a client waits for a free connection."`
	MaxClients   int           `default:"${max_clients}" help:"How many clients may be logged in at once."`
	LoginTimeout time.Duration `default:"${login_timeout}" help:"How long a client may take to log in."`
	TLSCert      string        `placeholder:"FILE" and:"tls" help:"Certificate to offer clients, in PEM."`
	TLSKey       string        `placeholder:"FILE" and:"tls" help:"Its private key, in PEM."`
	HBA          string        `placeholder:"FILE" predictor:"file" help:"Who may connect from where, in pg_hba.conf's format."`
	GatherMemory int64         `default:"${gather_memory}" help:"MiB that gathered rows may take before they spill to temporary files."`
	MaxGathered  int64         `default:"${max_gathered}" help:"MiB that one statement may gather, up to the default."`
}

func (c *serve) Validate() error {
	switch {
	case c.PoolSize < 1 || c.GatherMemory < 1 || c.MaxClients < 1:
		return errors.New("--pool-size, --max-clients and --gather-memory must be at least 1")
	case c.PoolTimeout <= 0 || c.LoginTimeout <= 0:
		return errors.New("--pool-timeout and --login-timeout must be above zero")
	case c.MaxGathered < 1 || c.MaxGathered > server.DefaultMaxGathered>>20:
		return fmt.Errorf("--max-gathered must be from 1 to %d", server.DefaultMaxGathered>>20)
	}
	return nil
}

func (c *serve) Run(env *environment) (err error) {
	config := server.Config{
		Home: c.Home, PoolSize: c.PoolSize, GatherMemory: c.GatherMemory << 20, MaxGathered: c.MaxGathered << 20, Log: env.log,
		PoolTimeout: c.PoolTimeout, MaxClients: c.MaxClients, LoginTimeout: c.LoginTimeout,
	}
	if c.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("reading the TLS certificate: %w", err)
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if c.HBA != "" {
		if config.HBA, err = hba.Load(c.HBA); err != nil {
			return err
		}
	}
	router, err := server.New(env.ctx, config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(env.ctx, "tcp", c.Listen)
	if err != nil {
		router.Close()
		return err
	}
	return router.Serve(env.ctx, listener)
}

type explainRouting struct {
	Home   string   `required:"" placeholder:"URL" help:"The router's own database."`
	Param  []string `sep:"none" placeholder:"VALUE" help:"The value of $$1; repeat it for $$2 and so on."`
	Format string   `default:"text" enum:"text,json,dot" help:"text, json, or dot for Graphviz."`
	SQL    string   `arg:"" help:"The statement, or - to read it from standard input."`
}

func (c *explainRouting) Run(env *environment) error {
	if c.SQL == "-" {
		// Editors on Windows save with a byte order mark, and some in UTF-16.
		text, err := io.ReadAll(transform.NewReader(env.stdin, unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return err
		}
		c.SQL = string(text)
	}
	router, err := server.New(env.ctx, server.Config{Home: c.Home, Log: env.log.Level(zerolog.ErrorLevel)})
	if err != nil {
		return err
	}
	defer router.Close()
	report, err := router.Explain(env.ctx, c.SQL, c.Param)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.stdout, report.Format(c.Format))
	return err
}

type runDemo struct {
	Listen string `default:"${listen}" help:"Address to listen on."`
}

func (c *runDemo) Run(env *environment) error {
	return demo.Run(env.ctx, c.Listen, env.stdout, env.log.Level(max(env.log.GetLevel(), zerolog.WarnLevel)))
}
