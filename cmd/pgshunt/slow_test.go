package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestOnlySlowStatementsAreLogged(t *testing.T) {
	s := newSite(t)
	router := s.start("--log-slow", "1s")
	conn := s.connect()
	pgtest.Exec(t, conn, "SELECT pg_sleep(1)")
	for range 20 {
		pgtest.Exec(t, conn, "SELECT 1 AS quick")
	}
	contains(t, router.log(), `"statement":"SELECT pg_sleep(?)"`)
	if strings.Count(router.log(), "quick") > 10 { // on a loaded machine a few may be slow
		t.Error("quick statements were logged")
	}
}

func TestNoSecretIsLoggedOrShown(t *testing.T) {
	s := newSite(t)
	router := s.start("--log-slow", "1ns", "--log-level", "debug")
	s.addAccounts()
	conn := s.connect()
	for _, sql := range []string{
		"SELECT /* s3cret */ 's3cret', 53317053317, $$s3cret$$, E's3\\'s3cret', U&'s3cret' FROM accounts -- s3cret",
		"SELECT rank() OVER (), 's3cret' FROM accounts",
		fmt.Sprintf("CREATE ROLE slow_%d PASSWORD 's3cret'", time.Now().UnixNano()),
		"CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT 's3cret' $$; COMMENT ON FUNCTION f IS 's3cret'",
		"CREATE TABLE notes (note text DEFAULT 's3cret')",
		"SET app.token = s3cret; PREPARE p (text) AS SELECT $1; EXECUTE p ('s3cret')",
	} {
		pgtest.Exec(t, conn, sql)
	}
	pgtest.Must(t, conn.ExecParams(t.Context(), "SELECT $1::text", [][]byte{[]byte("s3cret")}, nil, nil, nil).Read().Err)
	_, err := conn.CopyFrom(t.Context(), strings.NewReader("s3cret\n"), "COPY notes FROM STDIN")
	pgtest.Must(t, err)
	for sql, code := range map[string]string{
		"ALTER ROLE postgres PASSWORD s3cret": pgerrcode.SyntaxError,
		"s3cret; SELECT 'unfinished s3cret":   pgerrcode.SyntaxError,
		`SELECT 1 WHERE user = "s3cret"`:      pgerrcode.UndefinedColumn,
		"SELECT f()::integer":                 pgerrcode.InvalidTextRepresentation,
	} {
		pgtest.Fails(t, conn, sql, code)
	}
	_, metrics := s.get("/metrics")
	views := strings.Join(pgtest.Rows(t, conn, "SELECT s::text FROM shunt.statements s UNION ALL SELECT c::text FROM shunt.clients c"), "\n")
	for _, text := range []string{router.log(), views, metrics} {
		if strings.Contains(text, "s3cret") || strings.Contains(text, "53317053317") {
			t.Errorf("a literal is in:\n%s", text)
		}
	}
	for _, want := range []string{"PASSWORD ?", "<not understood>", "SET app.token = ...", "EXECUTE p (?)", "public.accounts"} {
		contains(t, router.log(), want)
		contains(t, views, want)
	}
	contains(t, router.log(), `"sqlstate":"22P02"`)
}
