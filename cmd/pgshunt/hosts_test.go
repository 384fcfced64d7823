package main

import (
	"fmt"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestCommandsPassOverAReplacedPrimary(t *testing.T) {
	old := pgtest.Start(t, fixtures.Options{})
	next := pgtest.Standby(t, old, nil)
	pgtest.Must(t, next.Promote(t.Context()))
	both := fmt.Sprintf("postgres://postgres@127.0.0.1:%d,127.0.0.1:%d/postgres?target_session_attrs=read-write", old.Port, next.Port)
	pgshunt(t.Context(), t, 0, "", "install", both)
	const installed = "SELECT to_regnamespace('shunt') IS NOT NULL"
	pgtest.Want(t, pgtest.Connect(t, old.URL("postgres")), installed, "f")
	pgtest.Want(t, pgtest.Connect(t, next.URL("postgres")), installed, "t")
	contains(t, pgshunt(t.Context(), t, 0, "", "check", "--home", both), "all is well")
}
