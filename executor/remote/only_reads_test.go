package remote

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestOnlyReadsPassesOnlyWhatSurelyReads(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Database(t, pgtest.Shared(t, 0)))
	pgtest.Exec(t, conn, `
		CREATE TABLE plain (n integer);
		CREATE TABLE guarded (n integer); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
		CREATE VIEW shown AS SELECT set_config('a.b', 'c', false);
		CREATE FUNCTION reads() RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE c bigint; BEGIN SELECT count(*) INTO c FROM plain; RETURN c; END $$;
		CREATE FUNCTION "Sets"() RETURNS void LANGUAGE sql AS 'SET work_mem = 100';
		CREATE FUNCTION "two words"() RETURNS void LANGUAGE sql AS 'SELECT "Sets"()';
		CREATE FUNCTION é_1() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM reads(), "Sets"(); END';
		CREATE FUNCTION atomic() RETURNS text RETURN set_config('a.b', 'c', false);
		CREATE FUNCTION defaulted(a text = set_config('a.b', 'c', false)) RETURNS text LANGUAGE sql AS 'SELECT a';
		CREATE FUNCTION writes() RETURNS void LANGUAGE sql AS 'Insert INTO plain VALUES (1)';
		CREATE FUNCTION itself() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM itself(); END'`)
	for query, want := range map[string]string{
		`SELECT "r"::pg_catalog.int8 FROM public.READS() r`: "t", "SELECT itself(), lower($1::text) FROM plain": "t",
		`SELECT "Sets"()`: "f", `SELECT "two words"()`: "f", "SELECT é_1()": "f", "SELECT atomic()": "f", "SELECT defaulted()": "f",
		"SELECT writes()": "f", "TABLE shown": "f", "TABLE guarded": "f", "SELECT pg_advisory_lock(1)": "f", "SELECT pg_sleep(1)": "f",
		"SELECT FROM plain FOR SHARE": "f", "SELECT txid_current()": "f",
	} {
		result := conn.ExecParams(t.Context(), onlyReadsQuery, [][]byte{[]byte(query)}, nil, nil, nil).Read()
		if result.Err != nil || string(result.Rows[0][0]) != want {
			t.Errorf("%s gave %q and %v, want %s", query, result.Rows, result.Err, want)
		}
	}
}
