package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/demo"
)

type runDemo struct {
	Listen string `default:"${listen}" help:"Address to listen on."`
}

func (c *runDemo) Run(env *environment) error {
	if err := unsetLibpqVariables(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(env.ctx, syscall.SIGHUP) // its terminal has closed
	defer stop()
	quiet := env.log.Level(max(env.log.GetLevel(), zerolog.WarnLevel))
	return demo.Run(ctx, c.Listen, env.stdout, quiet)
}

// unsetLibpqVariables keeps PGOPTIONS, PGSERVICE and their like, which are meant for the user's own servers, from the demo's.
func unsetLibpqVariables() error {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") && !strings.HasPrefix(name, "PGSHUNT_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	return nil
}
