package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/wire"
)

func TestAKnownShapeIsNotParsedAgain(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	conn := r.Connect(t)
	run := func(id int) {
		pgtest.Want(t, conn, fmt.Sprintf("SELECT id /* request %d */ FROM d WHERE id = %[1]d", id), fmt.Sprint(id))
		pgtest.Must(t, conn.ExecParams(t.Context(), "SELECT n FROM d WHERE id = $1", [][]byte{[]byte(fmt.Sprint(id))}, nil, nil, nil).Read().Err)
	}
	before := r.Server.Parsed()
	for id := 1; id <= 100; id++ {
		run(id)
	}
	// A shape is parsed anew when the router notices a change in a catalog, which the set-up may still cause.
	if parsed := r.Server.Parsed() - before; parsed > 8 {
		t.Errorf("200 statements of 2 shapes were parsed %d times", parsed)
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

func TestANewStatementSeesDDLThatBypassedTheRouter(t *testing.T) {
	t.Parallel()
	r := placeWarehouse(t, server.Config{})
	conn, home := r.Connect(t), pgtest.Connect(t, r.Home.URL)
	for i := range 5 {
		// A binder that did not know the new column would take kind for the outer table's.
		const query = "SELECT (SELECT max(kind) FROM local) AS c%d FROM big WHERE id = 7"
		pgtest.Exec(t, home, "ALTER TABLE local ADD kind integer DEFAULT 42")
		pgtest.Want(t, conn, fmt.Sprintf(query, i), "42")
		pgtest.Exec(t, home, "ALTER TABLE local DROP kind")
		pgtest.Want(t, conn, fmt.Sprintf("SELECT (SELECT kind FROM local LIMIT 1) AS c%d FROM big WHERE id = 7", i), "7")
	}
}

// runsToPrepare is how often a statement must run to be sure that it stays prepared, and has a generic plan.
const runsToPrepare = 420

func TestLiteralsKeepTheirMeaningAsParameters(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
