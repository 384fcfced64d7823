package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/manual"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// openTerminal returns a terminal whose pgshunt is this test program.
func openTerminal(t *testing.T) *manual.Terminal {
	program, err := os.ReadFile(os.Args[0]) // the terminal's user may not reach it where it is
	pgtest.Must(t, err)
	term := manual.NewTerminal(t)
	term.WriteFile("pgshunt.test", string(program))
	term.WriteFile("pgshunt", fmt.Sprintf("#!/bin/sh\n%s=1 GORACE=atexit_sleep_ms=0 exec pgshunt.test \"$@\"\n", asCommand))
	return term
}

// substitutePort has the examples use a free port for one that they show, and returns the URL of a database there.
func substitutePort(t *testing.T, term *manual.Terminal, shown, database string) string {
	port, err := fixtures.FreePort()
	pgtest.Must(t, err)
	term.Substitute(shown, strconv.Itoa(port))
	return fixtures.LoopbackURL(port, database)
}

func TestTheTenantsWalkThrough(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	substitutePort(t, term, "5433", "app")
	term.SetService("router", substitutePort(t, term, "6432", "app"))
	term.Run(manual.Read(t, "docs/tenants.md").Examples...)
}

// TestTheDistributedWalkThrough also has a client write throughout, and every move but the first go online.
func TestTheDistributedWalkThrough(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	home, router := substitutePort(t, term, "5433", "shop"), substitutePort(t, term, "6432", "shop")
	term.SetService("router", router)
	start, rest := manual.Read(t, "docs/distributed.md").Examples.Cut(t, "Move to one target")
	firstMove, rest := rest.Cut(t, "Spread over two")
	laterMoves, cleanUp := rest.Cut(t, "Clean up")

	term.Run(start...)
	// Its orders are for nothing, so the totals stay those that the page shows.
	client, orders := pgtest.Connect(t, router), 0
	stop := pgtest.Repeat(t, func() error {
		time.Sleep(5 * time.Millisecond)
		orders++
		return pgtest.Try(t, client, fmt.Sprintf(`BEGIN; INSERT INTO orders (customer_id, total) VALUES (%d, 0);
			UPDATE customers SET name = name || '!' WHERE id = %[1]d; COMMIT`, orders%500+1))
	})
	term.Run(firstMove...)
	term.Run(manual.Example{Language: "sql", Code: "SET shunt.short_hold_limit = 0;\n"})
	term.Run(laterMoves...)
	stop()
	pgtest.Want(t, pgtest.Connect(t, home), `
		SELECT count(*), count(DISTINCT id), (SELECT sum(regexp_count(name, '!')) FROM customers), nextval('orders_id_seq') > max(id)
		FROM orders WHERE id > 5000`, fmt.Sprintf("%[1]d|%[1]d|%[1]d|t", orders))
	term.Run(cleanUp...)
}

// TestTheExamplesOnTheShop runs the examples of all pages that have no test of their own, on the demo's layout.
func TestTheExamplesOnTheShop(t *testing.T) {
	t.Parallel()
	r, term := routertest.Shop(t), openTerminal(t)
	term.SetService("router", r.URL)
	term.SetService("home", r.Home.URL)
	ownTest := []string{"docs/tenants.md", "docs/distributed.md", "docs/backup.md"} // the last in e2e/backup
	for _, page := range manual.Pages(t) {
		examples := page.Examples
		if page.Path == "README.md" {
			examples, _ = examples.Cut(t, ownDatabases)
		}
		if !slices.Contains(ownTest, page.Path) {
			term.Run(examples...)
		}
	}
}

const ownDatabases = "On your own databases"

func TestTheREADMEOnOwnDatabases(t *testing.T) {
	t.Parallel()
	term, home := openTerminal(t), routertest.Reference(t, `
		CREATE TABLE countries AS SELECT 'se' AS code;
		CREATE TABLE customers AS SELECT generate_series(1, 100) AS id;
		CREATE TABLE orders AS SELECT id AS customer_id FROM customers`)
	term.Substitute("host=db0 dbname=shop user=postgres", home)
	term.Substitute("host=db1 dbname=shop user=postgres", pgtest.Database(t, pgtest.Shared(t, 1)))
	term.Substitute("host=db2 dbname=shop user=postgres", pgtest.Database(t, pgtest.Shared(t, 1)))
	router := substitutePort(t, term, "6432", pgtest.Rows(t, pgtest.Connect(t, home), "SELECT current_database()")[0])
	term.SetService("router", router)

	_, examples := manual.Read(t, "README.md").Examples.Cut(t, ownDatabases)
	term.Run(examples[0], manual.Example{Language: "sh", Code: "until pg_isready -qd service=router; do sleep 0.1; done\n"})
	term.Run(examples[1:]...)
	pgtest.Want(t, pgtest.Connect(t, router), "SELECT count(DISTINCT target), sum(rows) FROM shunt.partitions", "2|200")
}
