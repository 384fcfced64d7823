package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// pgshunt runs a command, which must end with the status, and returns all that it wrote.
func pgshunt(ctx context.Context, t *testing.T, status int, stdin string, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := run(ctx, args, strings.NewReader(stdin), &out, &out); got != status {
		t.Errorf("pgshunt %q ended with %d, want %d:\n%s", args, got, status, &out)
	}
	return out.String()
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is not in:\n%s", want, text)
	}
}

func TestInstallAndServe(t *testing.T) {
	home := pgtest.Database(t, pgtest.Shared(t, 0))
	port, err := fixtures.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGSHUNT_HOME", home)
	t.Setenv("PGSHUNT_LISTEN", fmt.Sprint("127.0.0.1:", port))
	contains(t, pgshunt(t.Context(), t, 1, "", "serve"), "pgshunt install")
	pgshunt(t.Context(), t, 0, "", "install", home)
	pgshunt(t.Context(), t, 0, "", "install", home)
	contains(t, pgshunt(t.Context(), t, 1, "", "serve", "--listen", "0.0.0.0:0"), "--hba")
	contains(t, pgshunt(t.Context(), t, 2, "", "serve", "--pool-size", "0"), "at least 1")

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	log := make(chan string)
	go func() { log <- pgshunt(ctx, t, 0, "", "serve") }()
	config, _ := pgconn.ParseConfig(home)
	config.Port = uint16(port)
	conn, err := pgconn.ConnectConfig(ctx, config)
	for ; err != nil && ctx.Err() == nil; conn, err = pgconn.ConnectConfig(ctx, config) {
		time.Sleep(20 * time.Millisecond)
	}
	if err == nil {
		pgtest.Want(t, conn, "SELECT shunt.router_id() <> ''", "t")
	}
	stop()
	contains(t, <-log, `"message":"serving"`)
}

func TestABadURLIsNotShown(t *testing.T) {
	for _, url := range []string{"postgres://u:sesame@127.0.0.1:port/db", "postgres://u:x@sesame@127.0.0.1:port/db", "password = sesame port=x"} {
		for _, args := range [][]string{{"install", url}, {"serve", "--home", url}, {"check", "--home", url}} {
			if out := pgshunt(t.Context(), t, 1, "", args...); strings.Contains(out, "sesame") || !strings.Contains(out, "invalid port") {
				t.Errorf("pgshunt %q wrote: %s", args, out)
			}
		}
	}
}

func TestExplainRouting(t *testing.T) {
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE "a""b" (id integer); CREATE SEQUENCE s;
		CALL shunt.distribute_table('"a""b"', method => 'range', key => 'id', bounds => '{10}', targets => '{t1,t2}')`)
	t.Setenv("PGSHUNT_HOME", r.Home.URL)
	const sql = `SELECT count(*), nextval('s') FROM "a""b" WHERE id = $1`
	explainRouting := func(status int, stdin string, args ...string) string {
		return pgshunt(t.Context(), t, status, stdin, append([]string{"explain-routing"}, args...)...)
	}

	for _, saved := range []string{sql, "\ufeff" + sql + ";\r\n", "\xff\xfe" + strings.Join(strings.Split(sql, ""), "\x00") + "\x00"} {
		var report explain.Report
		if err := json.Unmarshal([]byte(explainRouting(0, saved, "--format", "json", "--param", "12", "-")), &report); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(report.Targets, report.Tables); got != `[t2] [{public.a"b [t2] a condition on id chooses its targets}]` {
			t.Errorf("%q gave %s", saved, got)
		}
	}
	contains(t, explainRouting(0, "", sql), "Gather from t1, t2")
	contains(t, explainRouting(0, "", "--format", "dot", sql), `public.a\"b`)
	contains(t, explainRouting(1, "", "SELECT nothing"), "42703")
	contains(t, explainRouting(1, "", "SELECT 1; SELECT 2"), "one statement")
	contains(t, explainRouting(1, "", "--param", "1", "SELECT 1"), "more values")
	pgtest.Want(t, r.Connect(t), "SELECT nextval('s')", "1")
}
