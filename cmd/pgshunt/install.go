package main

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/mapping/installer"
)

type install struct {
	URL string `arg:"" help:"The database, as a libpq URL or key=value string."`
}

func (c *install) Run(env *environment) error {
	config, err := endpoint.Parse(c.URL)
	if err != nil {
		return err
	}
	endpoint.Resolve(env.ctx, config)
	config.ConnectTimeout = endpoint.Timeout(config)
	conn, err := pgconn.ConnectConfig(env.ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(env.ctx)
	if err := installer.Install(env.ctx, conn); err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.stdout, "The shunt schema is installed.")
	return err
}
