package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A crowd is clients that keep reading rows by their keys, and check each answer.
type crowd struct {
	*routertest.Router
	answers atomic.Int64
}

func gatherCrowd(t *testing.T) *crowd {
	t.Helper()
	c := &crowd{Router: routertest.New(t, 1)}
	pgtest.Exec(t, c.Connect(t), `
		CREATE TABLE cells (id integer PRIMARY KEY, square integer, born timestamptz DEFAULT '2026-01-01 00:00Z');
		INSERT INTO cells SELECT g, g * g FROM generate_series(0, 999) g;
		CREATE TABLE locked (id integer PRIMARY KEY, filling text);
		INSERT INTO locked VALUES (1, repeat('x', 8000));
		CALL shunt.add_mapping('public', 'cells', 't1');
		CALL shunt.add_mapping('public', 'locked', 't1')`)
	ctx, disperse := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for i := range 24 {
		conn := c.Connect(t)
		zone, born := "UTC", "2026-01-01 00:00:00+00"
		if i%4 == 0 {
			zone, born = "Asia/Tokyo", "2026-01-01 09:00:00+09"
		}
		pgtest.Exec(t, conn, "SET TIME ZONE '"+zone+"'")
		readers.Go(func() {
			for id := i; ctx.Err() == nil; id = (id + 37) % 1000 {
				results, err := conn.Exec(context.Background(), fmt.Sprint("SELECT square, born FROM cells WHERE id = ", id)).ReadAll()
				if err != nil || string(results[0].Rows[0][0]) != strconv.Itoa(id*id) || string(results[0].Rows[0][1]) != born {
					t.Errorf("row %d in %s: got %v", id, zone, err)
					return
				}
				c.answers.Add(1)
			}
		})
	}
	t.Cleanup(func() {
		disperse()
		readers.Wait()
	})
	return c
}

// goesOn requires the crowd to get many more answers.
func (c *crowd) goesOn(t *testing.T) {
	t.Helper()
	enough := c.answers.Load() + 1000
	pgtest.Eventually(t, "the other clients go on", func() bool { return c.answers.Load() > enough })
}

func TestClientsWhoseReadsShareAConnection(t *testing.T) {
	c := gatherCrowd(t)

	t.Run("share transactions", func(t *testing.T) {
		target := pgtest.Connect(t, c.Targets[0].URL)
		pgtest.Eventually(t, "a batch of several reads", func() bool {
			return len(pgtest.Rows(t, target, `SELECT FROM pg_stat_activity
				WHERE datname = current_database() AND query LIKE 'SELECT square%= $1' AND query_start > xact_start`)) > 0
		})
	})

	t.Run("do not get each other's errors", func(t *testing.T) {
		conn := c.Connect(t)
		for range 200 {
			pgtest.Fails(t, conn, "SELECT 1 / square FROM cells WHERE id = 0", pgerrcode.DivisionByZero)
			pgtest.Want(t, conn, "SELECT 1 / square FROM cells WHERE id = 1", "1")
		}
	})

	t.Run("do not wait for a blocked read, or get its cancel", func(t *testing.T) {
		locker, blocked := pgtest.Connect(t, c.Targets[0].URL), c.Connect(t)
		pgtest.Exec(t, blocked, "SELECT id FROM locked WHERE id = 1")
		pgtest.Exec(t, locker, "BEGIN; LOCK locked")
		for range 5 {
			ended := make(chan error, 1)
			go func() { ended <- pgtest.Try(t, blocked, "SELECT id FROM locked WHERE id = 1") }()
			c.goesOn(t)
			pgtest.Eventually(t, "the cancel", func() bool { return blocked.CancelRequest(t.Context()) == nil && len(ended) > 0 })
			if err := <-ended; sqlerr.From(err).Code != pgerrcode.QueryCanceled {
				t.Fatalf("got %v", err)
			}
		}
		pgtest.Exec(t, locker, "COMMIT")
	})

	t.Run("do not get the cancels of a quick read", func(t *testing.T) {
		conn := c.Connect(t)
		for range 50 {
			var canceling sync.WaitGroup
			canceling.Go(func() { _ = conn.CancelRequest(t.Context()) })
			for range 10 {
				if err := pgtest.Try(t, conn, "SELECT square FROM cells WHERE id = 2"); err != nil && sqlerr.From(err).Code != pgerrcode.QueryCanceled {
					t.Fatal(err)
				}
			}
			canceling.Wait()
		}
	})

	t.Run("do not wait for a client that does not read", func(t *testing.T) {
		deaf, err := pgconn.Connect(t.Context(), c.URL)
		pgtest.Must(t, err)
		defer deaf.Conn().Close()
		query, _ := (&pgproto3.Query{String: "SELECT filling FROM locked WHERE id = 1"}).Encode(nil)
		_, err = deaf.Conn().Write([]byte(strings.Repeat(string(query), 1500))) // more answers than the sockets hold
		pgtest.Must(t, err)
		for range 3 {
			c.goesOn(t)
		}
	})

	t.Run("see a change of columns", func(t *testing.T) {
		conn := c.Connect(t)
		for range 3 {
			pgtest.Want(t, conn, "SELECT * FROM locked WHERE id = 2")
		}
		pgtest.Exec(t, conn, "ALTER TABLE locked DROP filling, ADD extra integer DEFAULT 7")
		pgtest.Want(t, conn, "SELECT * FROM locked WHERE id = 1", "1|7")
	})
}

// runsToPrepare is how often a statement must run to be sure that it stays prepared, and has a generic plan.
const runsToPrepare = 420

func TestLiteralsKeepTheirMeaningAsParameters(t *testing.T) {
	const table = `CREATE TABLE customers (id bigint PRIMARY KEY, name text, email varchar(40));
		INSERT INTO customers VALUES (9, 'nine', 'user9@example.com'), (-9, 'minus', NULL)`
	conn, reference := routertest.New(t, 1).Connect(t), pgtest.Connect(t, routertest.Reference(t, table))
	pgtest.Exec(t, conn, table+"; CALL shunt.add_mapping('public', 'customers', 't1')")
	for _, sql := range []string{
		`SELECT name FROM customers WHERE id = 9`,
		`SELECT name FROM customers WHERE id = -9`,
		`SELECT name FROM customers WHERE id = 9.0`,
		`SELECT name FROM customers WHERE id = 9.5`,
		`SELECT name FROM customers WHERE id = 99999999999`,
		`SELECT name FROM customers WHERE'9'=id`,
		`SELECT id FROM customers WHERE id=9 AND'user9@example.com'=email`,
		`SELECT id FROM customers WHERE id = 9 AND email = E'user9\x40example.com'`,
		`SELECT id FROM customers WHERE id = 9 AND email = $$user9@example.com$$::text`,
		`SELECT id FROM customers WHERE id = 9 AND email = text 'user9@example.com'`,
		`SELECT 1, 'a', id + 1 FROM customers WHERE id = 9 GROUP BY id + 1 LIMIT 1`,
		`UPDATE customers SET name = 'it''s' WHERE id = 9 RETURNING name`,
		`UPDATE customers SET name = '' WHERE id = 9 RETURNING name`,
	} {
		want := pgtest.Rows(t, reference, sql)
		pgtest.Want(t, conn, sql, want...)
		pgtest.Exec(t, conn, "BEGIN"+strings.Repeat(";"+sql, runsToPrepare))
		pgtest.Want(t, conn, sql, want...)
		pgtest.Exec(t, conn, "COMMIT")
	}
}

// A prepared statement's parameters are not checked unless a row needs them, where literals always are.
func TestLiteralsThatDoNotFitAreRefusedThoughNoRowIsFound(t *testing.T) {
	const table = "CREATE TABLE narrow (id integer PRIMARY KEY, code varchar(3), small smallint, price numeric(3, 1), token uuid)"
	conn := routertest.New(t, 1).Connect(t)
	pgtest.Exec(t, conn, table+"; CALL shunt.add_mapping('public', 'narrow', 't1')")
	for _, test := range []struct{ set, fits, fails, code string }{
		{"code", "'abc'", "'abcd'", pgerrcode.StringDataRightTruncationDataException},
		{"small", "1", "40000", pgerrcode.NumericValueOutOfRange},
		{"price", "1.5", "100.5", pgerrcode.NumericValueOutOfRange},
		{"token", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "'a0'", pgerrcode.InvalidTextRepresentation},
	} {
		for id := range runsToPrepare {
			pgtest.Exec(t, conn, fmt.Sprintf("UPDATE narrow SET %s = %s WHERE id = %d", test.set, test.fits, id))
		}
		pgtest.Fails(t, conn, fmt.Sprintf("UPDATE narrow SET %s = %s WHERE id = 1", test.set, test.fails), test.code)
	}
}

func TestACachedRelayAllocatesNothing(t *testing.T) {
	r := spread(t, server.Config{})
	conn, err := r.Connect(t).Hijack()
	pgtest.Must(t, err)
	defer conn.Conn.Close()
	replies := wire.NewReader(conn.Conn, 1024, 1024)
	parse, execute := &pgproto3.Parse{Query: "SELECT id FROM d WHERE id = $1"}, &pgproto3.Execute{}
	bind, describe := &pgproto3.Bind{Parameters: [][]byte{[]byte("7")}}, &pgproto3.Describe{ObjectType: wire.Portal}
	for _, messages := range [][]pgproto3.Message{
		{&pgproto3.Query{String: "SELECT id FROM d WHERE id = 7"}},
		{&pgproto3.Query{String: "SELECT id FROM d WHERE id = 7 AND id > 0"}},
		{parse, bind, describe, execute, &pgproto3.Sync{}},
		{bind, execute, &pgproto3.Sync{}},
	} {
		var request []byte
		for _, message := range messages {
			request, _ = message.Encode(request)
		}
		ask := func() {
			_, err := conn.Conn.Write(request)
			for frame := wire.Frame(nil); err == nil && (frame == nil || frame.Type() != wire.ReadyForQuery); {
				if frame, err = replies.Next(); err == nil && frame.Type() == wire.ErrorResponse {
					err = frame.Report()
				}
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		// The count includes what the router does in the background, so one quiet stretch must do.
		pgtest.Eventually(t, fmt.Sprintf("%q allocates nothing", request), func() bool { return testing.AllocsPerRun(20, ask) == 0 })
	}
}
