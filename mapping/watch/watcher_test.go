package watch_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// installed returns the URL of a new database that has the shunt schema, and a connection to it.
func installed(t *testing.T) (string, *pgconn.PgConn) {
	t.Helper()
	url := pgtest.Database(t, pgtest.Shared(t, 0))
	conn := pgtest.Connect(t, url)
	if err := installer.Install(t.Context(), conn); err != nil {
		t.Fatalf("%v\n%+v", err, *sqlerr.From(err))
	}
	return url, conn
}

func tryWatch(t *testing.T, url string) (*watch.Watcher, error) {
	t.Helper()
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	return watch.Start(t.Context(), config, zerolog.Nop())
}

func startWatcher(t *testing.T, url string) *watch.Watcher {
	t.Helper()
	w, err := tryWatch(t, url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

func refresh(t *testing.T, w *watch.Watcher) *mapping.Snapshot {
	t.Helper()
	s, err := w.Refresh(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// startChange and finishChange stand in for a router that has nothing to move.
const (
	startChange  = "SELECT shunt.claim_calls(); SELECT shunt.start_change(), pg_advisory_xact_lock(shunt.flight_lock()); SELECT nextval('shunt.change_number');"
	finishChange = "SELECT shunt.finish_change(currval('shunt.change_number'), '[]', '{}'); COMMIT"
)

func addTarget(t *testing.T, home *pgconn.PgConn, name, conninfo string) {
	t.Helper()
	pgtest.Exec(t, home, fmt.Sprintf("BEGIN; CALL shunt.add_target('%s', '%s');", name, conninfo)+startChange+finishChange)
}

// eventually waits for a snapshot that meets a condition.
func eventually(t *testing.T, w *watch.Watcher, what string, holds func(*mapping.Snapshot) bool) {
	t.Helper()
	pgtest.Eventually(t, "the watcher sees "+what, func() bool { return holds(w.Snapshot()) })
}

func TestWatchNeedsTheSchema(t *testing.T) {
	_, err := tryWatch(t, pgtest.Database(t, pgtest.Shared(t, 0)))
	if err == nil || !strings.Contains(sqlerr.From(err).Hint, "pgshunt install") {
		t.Errorf("got %v", err)
	}
}

func TestAcceptanceAndObjects(t *testing.T) {
	homeURL, home := installed(t)
	targetURL, target := installed(t)
	w := startWatcher(t, homeURL)
	addTarget(t, home, "t1", targetURL)
	eventually(t, w, "the target", func(s *mapping.Snapshot) bool { return s.Up.Has(1) })
	config := w.Snapshot().Targets[1].Config

	args := fmt.Sprintf("('public', '%s')", w.Snapshot().RouterID)
	pgtest.Exec(t, target, "CREATE SCHEMA closed; CREATE DOMAIN closed.d AS int; CALL shunt.accept_mapping('closed', 'another router')")
	pgtest.Exec(t, target, "CALL shunt.accept_mapping"+args)
	eventually(t, w, "acceptance", func(s *mapping.Snapshot) bool { return s.Accepting["public"].Has(1) && len(s.Accepting) == 1 })
	pgtest.Exec(t, target, "CREATE COLLATION c FROM \"C\"")
	eventually(t, w, "the collation alone", func(s *mapping.Snapshot) bool { return len(s.Objects) == 1 })
	pgtest.Exec(t, target, "CALL shunt.reject_mapping"+args)
	eventually(t, w, "rejection", func(s *mapping.Snapshot) bool { return len(s.Accepting)+len(s.Objects) == 0 })

	addTarget(t, home, "t1", targetURL)
	if refresh(t, w).Targets[1].Config != config {
		t.Error("a new layout gave the same conninfo a new Config")
	}
}

func TestGenerationFollowsDefinitions(t *testing.T) {
	url, home := installed(t)
	w := startWatcher(t, url)
	for _, ddl := range []string{
		"CREATE TABLE t (a int)", "ALTER TABLE t RENAME a TO b", "GRANT SELECT (b) ON t TO PUBLIC", "CREATE VIEW v AS SELECT 1",
		"CREATE OR REPLACE VIEW v AS SELECT 2", "CREATE FUNCTION f() RETURNS int RETURN 1", "CREATE TYPE e AS ENUM ()",
		"ALTER TYPE e ADD VALUE 'x'", "CREATE SCHEMA s", "CREATE ROLE watched", "ALTER ROLE watched BYPASSRLS",
		"GRANT pg_read_all_data TO watched", "DROP VIEW v",
	} {
		before := w.Snapshot().Generation
		if pgtest.Exec(t, home, ddl); refresh(t, w).Generation == before {
			t.Errorf("%s went unnoticed", ddl)
		}
	}

	before := w.Snapshot().Generation
	pgtest.Exec(t, home, `INSERT INTO t VALUES (1); ANALYZE t; CREATE TEMP TABLE scratch (id serial PRIMARY KEY, v text CHECK (v > ''));
		CREATE TEMP VIEW peek AS TABLE scratch; CREATE FUNCTION pg_temp.g() RETURNS int RETURN 1`)
	if refresh(t, w).Generation != before {
		t.Error("rows or temporary objects raised the generation")
	}
	pgtest.Exec(t, home, "DROP TABLE t")
	eventually(t, w, "DDL unasked", func(s *mapping.Snapshot) bool { return s.Generation > before })

	before = w.Snapshot().Generation
	if w.DefinitionsChanged(); w.Snapshot().Generation == before {
		t.Error("DefinitionsChanged left the generation as it was")
	}
}

func TestVersionPassesAChangeThatFailed(t *testing.T) {
	url, home := installed(t)
	w := startWatcher(t, url)
	pgtest.Exec(t, home, "BEGIN; CALL shunt.enable_routing();"+startChange)
	if s := refresh(t, w); s.Version != 0 {
		t.Errorf("version %d includes a change in flight", s.Version)
	}
	pgtest.Exec(t, home, "ROLLBACK")
	if s, err := w.Settle(t.Context()); err != nil || s.Version != 1 || s.Enabled {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestTargetGoesDownAndReturns(t *testing.T) {
	url, home := installed(t)
	server := pgtest.Start(t, fixtures.Options{})
	addTarget(t, home, "t1", server.URL("postgres"))
	w := startWatcher(t, url)
	isUp := func(s *mapping.Snapshot) bool { return s.Up.Has(1) }
	ping := func(conn *pgconn.PgConn) error { return conn.Ping(t.Context()) }
	if err := w.With(t.Context(), 1, ping); err != nil || !isUp(w.Snapshot()) {
		t.Fatalf("up: %t, %v", isUp(w.Snapshot()), err)
	}
	if w.ReportDown(1); isUp(w.Snapshot()) {
		t.Error("ReportDown left it up")
	}
	eventually(t, w, "it answer", isUp)

	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	eventually(t, w, "it die", func(s *mapping.Snapshot) bool { return !isUp(s) })
	if err := w.With(t.Context(), 1, ping); err == nil || sqlerr.From(err).Code != pgerrcode.SQLClientUnableToEstablishSQLConnection {
		t.Errorf("got %v", err)
	}
	if err := server.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	eventually(t, w, "it return", isUp)
	if err := w.With(t.Context(), 1, ping); err != nil {
		t.Error(err)
	}
}

func TestUnusableTargetsHoldNothingUp(t *testing.T) {
	url, home := installed(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	addTarget(t, home, "hung", "postgres://"+silent.Addr().String()+"/db")
	addTarget(t, home, "broken", "host=127.0.0.1 port=none password=hunter2")

	start := time.Now()
	w := startWatcher(t, url)
	if s := w.Snapshot(); len(s.Targets) != 2 || !s.Up.Empty() || time.Since(start) > 4*time.Second {
		t.Errorf("got %+v after %v", s, time.Since(start))
	}
	err = w.With(t.Context(), 2, func(*pgconn.PgConn) error { return errors.New("connected") })
	if got := sqlerr.From(err).Message; got != `target "broken" is unreachable: its conninfo is not valid` {
		t.Errorf("got %s", got)
	}
}
