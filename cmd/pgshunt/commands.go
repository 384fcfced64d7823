package main

import (
	"fmt"
	"io"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgshunt/pgshunt/demo"
	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/server"
)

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

type install struct {
	URL string `arg:"" help:"The database, as a libpq URL or key=value string."`
}

func (c *install) Run(env *environment) error {
	config, err := pgconn.ParseConfig(c.URL)
	if err != nil {
		return err
	}
	endpoint.AvoidStandbys(config)
	conn, err := pgconn.ConnectConfig(env.ctx, config)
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
	ctx, stop := signal.NotifyContext(env.ctx, syscall.SIGHUP) // its terminal has closed
	defer stop()
	return demo.Run(ctx, c.Listen, env.stdout, env.log.Level(max(env.log.GetLevel(), zerolog.WarnLevel)))
}
