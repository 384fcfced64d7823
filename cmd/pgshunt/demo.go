package main

import (
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/demo"
)

type runDemo struct {
	Listen string `default:"${listen}" help:"Address to listen on."`
}

func (c *runDemo) Run(env *environment) error {
	ctx, stop := signal.NotifyContext(env.ctx, syscall.SIGHUP) // its terminal has closed
	defer stop()
	quiet := env.log.Level(max(env.log.GetLevel(), zerolog.WarnLevel))
	return demo.Run(ctx, c.Listen, env.stdout, quiet)
}
