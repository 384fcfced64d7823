package main

import (
	"fmt"
	"io"

	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgshunt/pgshunt/server"
)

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
