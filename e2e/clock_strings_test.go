package e2e

import (
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestStringsThatNameTheClockGiveTheTransactionsTime(t *testing.T) {
	t.Parallel()
	const schema = `CREATE DOMAIN moment AS timestamptz; CREATE TYPE event AS (what text, at timestamptz);
		CREATE TABLE c (at timestamptz, m moment, span tstzrange, list timestamptz[], e event, word text);
		CREATE TABLE d (at timestamptz, also timestamptz); CREATE TABLE m (at timestamptz);`
	r := routertest.New(t, 2)
	one, routed := pgtest.Connect(t, routertest.Reference(t, schema)), r.Connect(t)
	pgtest.Exec(t, routed, schema+`CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.add_mapping('public', 'm', 't2'); CALL shunt.distribute_table('d', key => 'at', targets => '{t1,t2}')`)
	for _, sql := range []string{
		"INSERT INTO c VALUES (' now ', E'NOW', '[now,)', $${now}$$, '(lunch,now)', 'now'); " +
			"SELECT at = now(), m = at, lower(span) = at, list[1] = at, (e).what, (e).at = at, word FROM c",
		"UPDATE c SET at = timestamptz 'now', m = 'tomorrow 10:00' RETURNING at = now(), word, m - current_date",
		"TABLE m; INSERT INTO d VALUES ('now ', 'now'), ('yesterday', 'now') RETURNING at = now(), also = now()",
		"SELECT count(*) FROM d a WHERE EXISTS (SELECT FROM d WHERE at = a.at) AND at < 'now'",
		"SELECT 1; INSERT INTO m VALUES ('now') RETURNING at = now()",
		"SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'; TABLE d LIMIT 0; SELECT 'today'::date = current_date, concat('now', 'today'), time 'now' = localtime FROM c",
		"INSERT INTO c (at, m) VALUES ('now'::text::timestamptz, ' now') RETURNING at = m",
	} {
		pgtest.Want(t, routed, sql, pgtest.Rows(t, one, sql)...)
		pgtest.Want(t, pgtest.Connect(t, r.Targets[0].URL), "TABLE c", pgtest.Rows(t, pgtest.Connect(t, r.Targets[1].URL), "TABLE c")...)
	}
}

// No table has a primary key, so a write that home had to compute would be refused.
func TestWordsSuchAsTodayAreOrdinaryText(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TYPE due AS ENUM ('today', 'later');
		CREATE TABLE d (k integer, word text, due due, list varchar[]); CREATE TABLE c (word text, at timestamptz); INSERT INTO c VALUES ('');`
	r := routertest.New(t, 2)
	one, routed := pgtest.Connect(t, routertest.Reference(t, schema)), r.Connect(t)
	pgtest.Exec(t, routed, schema+`CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', method => 'range', key => 'k', bounds => '{10}', targets => '{t1,t2}')`)
	for _, sql := range []string{
		"INSERT INTO d VALUES (1, 'now', 'today', '{today}'), (11, 'Tomorrow.', 'later', '{now,today}') RETURNING *",
		"UPDATE d SET word = '(see you tomorrow)', due = 'today' RETURNING *",
		"UPDATE d SET word = json_build_object('today', k)::text WHERE list && '{today}' RETURNING *",
		"MERGE INTO d USING d s ON s.k = d.k WHEN MATCHED THEN UPDATE SET word = 'Today '; TABLE d",
		"UPDATE c SET word = 'today', at = 'now' RETURNING word, at = now()",
		`DELETE FROM d WHERE word = 'Today ' RETURNING k`,
		"SET standard_conforming_strings = off; SET escape_string_warning = off",
		`INSERT INTO d VALUES (1, '(a\\b,now)'), (11, '(it\'s,now)') RETURNING word`,
	} {
		pgtest.SameRows(t, pgtest.Rows(t, routed, sql), pgtest.Rows(t, one, sql))
	}
	pgtest.Fails(t, routed, "UPDATE c SET at = 'now'::text::timestamptz", pgerrcode.FeatureNotSupported) // each copy would read its own clock

	const rows = 200 // more strings that cannot be parameters than the router looks for
	many := "SELECT count(*) FROM c, (VALUES ('')" + strings.Repeat(", (concat('now'))", rows) + ") v"
	pgtest.Want(t, routed, many, pgtest.Rows(t, one, many)...)
}
