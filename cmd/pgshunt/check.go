package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pgshunt/pgshunt/check"
	"github.com/pgshunt/pgshunt/endpoint"
)

type runCheck struct {
	Home   string `required:"" placeholder:"URL" help:"The router's own database."`
	Format string `default:"text" enum:"text,json" help:"text or json."`
}

func (c *runCheck) Run(env *environment) error {
	config, err := endpoint.Parse(c.Home)
	if err != nil {
		return fmt.Errorf("home's URL is not valid: %w", err)
	}
	report, err := check.Run(env.ctx, config)
	if err != nil {
		return err
	}
	if c.Format == "json" {
		encoder := json.NewEncoder(env.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Fprintln(env.stdout, report)
	}
	if err == nil && len(report.Findings) > 0 {
		return errors.New("the check has findings")
	}
	return err
}
