package e2e

import (
	"flag"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/server"
)

// lethalDepth is so deep that parsing it would overflow the stack, and end the router.
const lethalDepth = 12 * parser.MaxDepth

func TestDeepStatementsAreRefused(t *testing.T) {
	t.Parallel()
	conn := spread(t, server.Config{}).Connect(t)
	tails := []string{"+1", "::int", " UNION SELECT 1", " IS NULL", " BETWEEN 1 AND 2 IS NULL"}
	for i, around := range []string{
		"%s", "%s", "%s", "EXPLAIN %s", "EXPLAIN (ROUTING) %s", "PREPARE p AS %s", "CREATE VIEW v AS %s", "SELECT 1; DECLARE c CURSOR FOR %s",
		"COPY (%s) TO STDOUT", "CREATE FUNCTION f() RETURNS void BEGIN ATOMIC %s; END",
	} {
		sql := fmt.Sprintf(around, "SELECT 1"+strings.Repeat(tails[i%len(tails)], lethalDepth))
		pgtest.WantCode(t, pgtest.Try(t, conn, sql), pgerrcode.StatementTooComplex)
		pgtest.WantCode(t, conn.ExecParams(t.Context(), sql, nil, nil, nil, nil).Read().Err, pgerrcode.StatementTooComplex)
	}
	pgtest.Refused(t, conn, "SELECT "+strings.Repeat("(", lethalDepth), pgerrcode.StatementTooComplex)
	pgtest.Want(t, conn, "SELECT count(*) FROM d WHERE id = 0"+strings.Repeat(" OR id = 7", 3000), "1")
}

// A body is a string, which only home and the checks for mapping a function read as code.
func TestDeepFunctionBodiesAreRefused(t *testing.T) {
	t.Parallel()
	conn, deep := spread(t, server.Config{}).Connect(t), "1"+strings.Repeat("+1", lethalDepth)
	pgtest.WantCode(t, pgtest.Try(t, conn, "CREATE FUNCTION f() RETURNS integer LANGUAGE sql AS 'SELECT "+deep+"'"), pgerrcode.StatementTooComplex)
	pgtest.Refused(t, conn, "DO 'BEGIN PERFORM "+deep+"; END'", pgerrcode.StatementTooComplex, "levels deep")
	pgtest.Exec(t, conn, "SET check_function_bodies = off")
	for language, body := range map[string]string{"sql": "SELECT " + deep, "plpgsql": "BEGIN RETURN " + deep + "; END"} {
		pgtest.Exec(t, conn, fmt.Sprintf("CREATE FUNCTION deep_%s() RETURNS integer LANGUAGE %[1]s IMMUTABLE PARALLEL SAFE AS '%s'", language, body))
		pgtest.WantCode(t, pgtest.Try(t, conn, "SELECT deep_"+language+"() + id FROM d"), pgerrcode.StatementTooComplex)
		_ = pgtest.Try(t, conn, "CALL shunt.add_mapping('public', 'deep_"+language+"', 't1')") // it need only be answered
		pgtest.WantCode(t, pgtest.Try(t, conn, "SELECT deep_"+language+"()"), pgerrcode.StatementTooComplex)
	}
}

func TestViewsCannotAddUpToAnyDepth(t *testing.T) {
	t.Parallel()
	conn := spread(t, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, "CREATE VIEW v0 AS SELECT max(id) AS n FROM d")
	for i := range 20 {
		pgtest.Exec(t, conn, fmt.Sprintf("CREATE VIEW v%d AS SELECT (SELECT n FROM v%d)%s AS n", i+1, i, strings.Repeat("+1", 500)))
	}
	pgtest.Want(t, conn, "TABLE v2", "1100")
	pgtest.WantCode(t, pgtest.Try(t, conn, "TABLE v20"), pgerrcode.StatementTooComplex)
}

var insertRows = flag.Int("insert.rows", 10000, "how many rows a long INSERT has")

func TestALongInsertIsAccepted(t *testing.T) {
	t.Parallel()
	conn, rows := spread(t, server.Config{}).Connect(t), *insertRows
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, '2026-01-01')", 1000+i)
	}
	for _, table := range []string{"m", "d"} {
		pgtest.Exec(t, conn, "INSERT INTO "+table+" (id, at) VALUES "+strings.Join(values, ", "))
		pgtest.Want(t, conn, "SELECT count(*) FROM "+table+" WHERE id >= 1000", fmt.Sprint(rows))
	}
}

func TestClientsAreLimited(t *testing.T) {
	t.Parallel()
	r := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{MaxClients: 2})
	first, second := r.Connect(t), r.Connect(t)
	_, err := pgconn.Connect(t.Context(), r.URL)
	pgtest.WantCode(t, err, pgerrcode.TooManyConnections)

	failed := pgtest.Background(t, first, "SELECT pg_sleep(600)")
	pgtest.AwaitWaiting(t, second, "PgSleep", 1)
	pgtest.Must(t, first.CancelRequest(t.Context())) // needs no room
	pgtest.WantCode(t, <-failed, pgerrcode.QueryCanceled)

	pgtest.Must(t, second.Close(t.Context()))
	pgtest.Eventually(t, "there is room again", func() bool {
		conn, err := pgconn.Connect(t.Context(), r.URL)
		return err == nil && conn.Close(t.Context()) == nil
	})
}

func TestALoginTimesOut(t *testing.T) {
	t.Parallel()
	r := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{LoginTimeout: 50 * time.Millisecond})
	address, err := url.Parse(r.URL)
	pgtest.Must(t, err)
	conn, err := net.Dial("tcp", address.Host)
	pgtest.Must(t, err)
	defer conn.Close()
	pgtest.Must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	replies := (&peer{conn, pgproto3.NewFrontend(conn, conn)}).until(connectionEnded)
	if len(replies) != 2 || !strings.HasPrefix(replies[0], "ErrorResponse FATAL") {
		t.Errorf("got %q", replies)
	}
}

func TestTheWaitForAConnectionIsLimited(t *testing.T) {
	t.Parallel()
	r := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{PoolSize: 1, PoolTimeout: 50 * time.Millisecond})
	holder, waiter := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, holder, "BEGIN; CREATE TABLE t ()")
	pgtest.Refused(t, waiter, "SELECT 1", pgerrcode.TooManyConnections, "--pool-timeout")
	pgtest.Exec(t, holder, "COMMIT")
	pgtest.Want(t, waiter, "SELECT 1", "1")
}

func TestWhatASessionKeepsIsLimited(t *testing.T) {
	t.Parallel()
	r := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{})
	megabyte := "$$" + strings.Repeat("x", 1<<20) + "$$" // under the race detector, no other token is scanned as quickly
	for name, c := range map[string]struct {
		message string // with a place for a serial number
		fit     int
	}{
		"statements":       {"Parse statement=s%d | SELECT 1", server.MaxPrepared - 1},
		"large statements": {"Parse statement=s%d | SELECT " + megabyte, server.MaxPreparedSize>>20 - 1},
		"portals":          {"Bind portal=p%d statement=empty\nExecute portal=p%[1]d", server.MaxPrepared},
		"cursors":          {"Query | DECLARE c%d CURSOR FOR SELECT", executor.MaxCursors},
	} {
		t.Run(name, func(t *testing.T) {
			p := dialPeer(t, r.URL)
			defer p.Close()
			p.send(t, "Query | BEGIN", "Parse statement=empty", "Sync")
			go func() {
				for i := range c.fit + 1 {
					p.send(t, strings.Split(fmt.Sprintf(c.message, i), "\n")...)
				}
				p.send(t, "Sync")
			}()
			replies := p.until("ErrorResponse")
			last := replies[len(replies)-1]
			made := len(slices.DeleteFunc(replies, func(reply string) bool { return !strings.Contains(reply, "Complete") })) - 2
			if made != c.fit || !strings.Contains(last, pgerrcode.ProgramLimitExceeded) {
				t.Errorf("%d of %d were made before %s", made, c.fit, last)
			}
			p.until("ReadyForQuery")
		})
	}
}

func TestAMessageIsLimited(t *testing.T) {
	t.Parallel()
	p := dialPeer(t, routertest.Serve(t, routertest.Cluster(t, 0), server.Config{}).URL)
	defer p.Close()
	_, err := p.Write([]byte("Q\x10\x00\x00\x01"))
	pgtest.Must(t, err)
	if replies := p.until(connectionEnded); !strings.HasPrefix(replies[0], "ErrorResponse FATAL "+pgerrcode.ProgramLimitExceeded) {
		t.Errorf("got %q", replies)
	}
}

func TestStatementsThatKeepNoPlanStillRun(t *testing.T) {
	t.Parallel()
	newWireRig(t).same(t, []string{
		"Parse statement=large | SELECT 1 --" + strings.Repeat("x", 9<<20),
		"Parse statement=s | SELECT id FROM distributed WHERE k = $1 ORDER BY id", "Describe statement=s", "Sync",
		"Bind statement=s portal=p values=1", "Bind statement=s values=2", "Describe portal", "Execute", "Execute portal=p rows=2", "Sync",
		"Query | EXECUTE s (0)", "Bind statement=s values=x", "Execute", "Sync",
	})
}
