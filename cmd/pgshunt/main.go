// Pgshunt is a SQL-aware statement router for PostgreSQL. Run pgshunt --help for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

type commands struct {
	LogLevel  zerolog.Level    `default:"info" predictor:"level" help:"Least severe level to log: debug, info, warn or error."`
	LogFormat string           `default:"json" enum:"json,text" help:"Format of the log on standard error: json or text."`
	Version   kong.VersionFlag `env:"-" help:"Print the version."`

	Install        install        `cmd:"" help:"Create or upgrade the shunt schema in a database, home or target."`
	Serve          serve          `cmd:"" help:"Serve home's database to PostgreSQL clients."`
	ExplainRouting explainRouting `cmd:"" help:"Show where a statement would run and why, without running it."`
	Check          runCheck       `cmd:"" help:"Report what is wrong in home and the targets, and how to put it right."`
	Demo           runDemo        `cmd:"" help:"Start a throwaway home and three targets, load an example, and serve it."`
	Completion     completion     `cmd:"" help:"Print what makes a shell complete pgshunt's commands and flags."`
}

// An environment is what a command works with.
type environment struct {
	ctx    context.Context
	stdin  io.Reader
	stdout io.Writer
	log    zerolog.Logger
}

// stopSignals end the environment's context.
var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	status := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// run returns the exit status: 1 if the command failed, and 2 if it was not understood.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var cli commands
	answered := false // by --help or --version
	parser := kong.Must(&cli, kong.Name("pgshunt"), kong.Description("A SQL-aware statement router for PostgreSQL."),
		kong.DefaultEnvars("PGSHUNT"), kong.Writers(stdout, stderr), kong.Exit(func(int) { answered = true }), defaults)
	if completes(parser) {
		return 0
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "pgshunt: %v\nRun pgshunt --help for the commands and their flags.\n", err)
		return 2
	}
	if err := command.Run(&environment{ctx: ctx, stdin: stdin, stdout: stdout, log: cli.logger(stderr)}); err != nil {
		fmt.Fprintln(stderr, "pgshunt:", describe(err))
		return 1
	}
	return 0
}

func (c *commands) logger(out io.Writer) zerolog.Logger {
	out = zerolog.SyncWriter(out)
	if c.LogFormat == "text" {
		out = zerolog.ConsoleWriter{Out: out, NoColor: true}
	}
	return zerolog.New(out).Level(c.LogLevel).With().Timestamp().Logger()
}

// describe adds what PostgreSQL's errors carry besides their message.
func describe(err error) string {
	text := err.Error()
	if report, ok := errors.AsType[*pgconn.PgError](err); ok {
		if report.Detail != "" {
			text += "\nDETAIL: " + report.Detail
		}
		if report.Hint != "" {
			text += "\nHINT: " + report.Hint
		}
	}
	return text
}
