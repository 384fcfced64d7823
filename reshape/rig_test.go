package reshape_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// A rig is a home and its targets t1, t2 and so on. The targets share a server, which is not home's.
type rig struct {
	*testing.T
	homeURL  string
	home     *pgconn.PgConn
	urls     []string         // the targets', from index 1
	on       []*pgconn.PgConn // likewise
	watcher  *watch.Watcher
	routerID string
	warnings []string // of the last change
}

// newRig turns routing on. Each target accepts public and the given schemas.
func newRig(t *testing.T, targets int, schemas ...string) *rig {
	t.Helper()
	r := &rig{T: t, homeURL: pgtest.Database(t, pgtest.Shared(t, 0)), urls: []string{""}, on: []*pgconn.PgConn{nil}}
	r.home = r.install(r.homeURL)
	r.routerID = pgtest.Rows(t, r.home, "SELECT shunt.router_id()")[0]
	config, err := pgconn.ParseConfig(r.homeURL)
	pgtest.Must(r, err)
	r.watcher, err = watch.Start(t.Context(), config, zerolog.Nop())
	pgtest.Must(r, err)
	t.Cleanup(r.watcher.Close)

	calls := "CALL shunt.enable_routing();"
	for range targets {
		url := pgtest.Database(t, pgtest.Shared(t, 1))
		calls += r.addTarget(url, url, schemas...)
	}
	r.apply(calls)
	return r
}

// addTarget prepares the database at url as the next target, and returns the call that adds it by conninfo.
func (r *rig) addTarget(url, conninfo string, schemas ...string) string {
	r.Helper()
	conn := r.install(url)
	for _, schema := range append(schemas, "public") {
		pgtest.Exec(r, conn, fmt.Sprintf("CALL shunt.accept_mapping(%s, '%s')", quote.Literal(schema), r.routerID))
	}
	r.urls, r.on = append(r.urls, url), append(r.on, conn)
	return fmt.Sprintf("CALL shunt.add_target('t%d', %s);", len(r.on)-1, quote.Literal(conninfo))
}

func (r *rig) install(url string) *pgconn.PgConn {
	r.Helper()
	conn := pgtest.Connect(r, url)
	pgtest.Must(r, installer.Install(r.Context(), conn))
	return conn
}

// try does what the router does with a transaction of calls.
func (r *rig) try(ctx context.Context, home *pgconn.PgConn, calls string) error {
	r.warnings = nil
	err := home.Exec(r.Context(), "BEGIN;"+calls).Close()
	if err == nil {
		err = reshape.Commit(ctx, reshape.Transaction{Home: home, Notify: func(w *pgconn.PgError) {
			if w.Severity == "WARNING" {
				r.warnings = append(r.warnings, w.Message)
			}
		}}, r.watcher)
	}
	if err != nil && !home.IsClosed() {
		_ = home.Exec(r.Context(), "ROLLBACK").Close() // it fails only if the test has cut the connection
	}
	return err
}

func (r *rig) apply(calls string) {
	r.Helper()
	pgtest.Must(r, r.try(r.Context(), r.home, calls))
}

// refuse requires the calls to fail with a SQLSTATE, a way out, and each of the words somewhere.
func (r *rig) refuse(calls, code string, words ...string) {
	r.Helper()
	err := r.try(r.Context(), r.home, calls)
	if err == nil {
		r.Fatalf("%s\nsucceeded", calls)
	}
	r.requireError(sqlerr.From(err), code, words...)
}

func (r *rig) requireError(err *pgconn.PgError, code string, words ...string) {
	r.Helper()
	text := strings.Join([]string{err.Message, err.Detail, err.Hint}, "\n")
	if err.Code != code || err.Hint == "" || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) }) {
		r.Errorf("got %s: %s\nwant %s with a hint and %q", err.Code, text, code, words)
	}
}

func (r *rig) warned(words string) {
	r.Helper()
	if !strings.Contains(strings.Join(r.warnings, "\n"), words) {
		r.Errorf("got warnings %q, want %q", r.warnings, words)
	}
}

// guarded requires a statement at home to be stopped by a twin's guard.
func (r *rig) guarded(sql string, words ...string) {
	r.Helper()
	err := pgtest.Fails(r, r.home, sql, "0A000")
	r.requireError(err, "0A000", words...)
	if !mapping.Outdated(err) {
		r.Errorf("%s: %v is not a guard's", sql, err)
	}
}

// fenced requires a statement on a target to be stopped by a fence, with what a router makes 40001.
func (r *rig) fenced(conn *pgconn.PgConn, sql string) {
	r.Helper()
	err := pgtest.Fails(r, conn, sql, "P0004")
	if mapping.RestoreCode(err); err.Code != "40001" || !mapping.Outdated(err) {
		r.Errorf("%s: %v is not a fence's", sql, err)
	}
}

// places requires shunt.placements to say this of an object, each holder as "t1 current".
func (r *rig) places(object string, want ...string) {
	r.Helper()
	pgtest.Want(r, r.home, "SELECT target || ' ' || state FROM shunt.placements WHERE object_name = "+quote.Literal(object)+" ORDER BY 1", want...)
}

// gathered returns the sorted rows that a query gives on all the targets.
func (r *rig) gathered(sql string) []string {
	r.Helper()
	var rows []string
	for _, conn := range r.on[1:] {
		rows = append(rows, pgtest.Rows(r, conn, sql)...)
	}
	slices.Sort(rows)
	return rows
}

func public(object string) mapping.Name { return mapping.Name{Schema: "public", Object: object} }

func mapTo(object string, targets ...string) (calls string) {
	for _, target := range targets {
		calls += fmt.Sprintf("CALL shunt.add_mapping('public', '%s', '%s');", object, target)
	}
	return calls
}
