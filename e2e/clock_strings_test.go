package e2e

import (
	"testing"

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
