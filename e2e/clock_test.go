package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestAParameterThatNamesTheClockIsReadOnce(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN word AS text;
		CREATE TABLE c (at timestamptz, m moment, span tstzrange, day date, w word); CREATE TABLE d (at timestamptz, also timestamptz);
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', key => 'at', targets => '{t1,t2}')`)
	run := func(sql string, values ...string) {
		var params [][]byte
		for _, value := range values {
			params = append(params, []byte(value))
		}
		pgtest.Must(t, conn.ExecParams(t.Context(), sql, params, nil, nil, nil).Read().Err)
	}
	run("INSERT INTO c VALUES ($1, $2, $3, $4, $5)", "now", " NOW ", "[now,)", "tomorrow", "now")
	pgtest.Want(t, conn, "SELECT at = m, at = lower(span), day - at::date, w FROM c", "t|t|1|now")
	pgtest.Want(t, pgtest.Connect(t, r.Targets[0].URL), "TABLE c", pgtest.Rows(t, pgtest.Connect(t, r.Targets[1].URL), "TABLE c")...)

	run("INSERT INTO d VALUES ($1, now()), ($1, now())", "now")
	pgtest.Want(t, conn, "SELECT count(DISTINCT at), bool_and(at = also) FROM d", "1|t")

	pgtest.Exec(t, conn, "SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'")
	pgtest.Exec(t, conn, "BEGIN; TABLE c")
	run("UPDATE c SET at = $1, m = $2", "now", "today")
	pgtest.Want(t, conn, "SELECT at = now(), m = current_date FROM c; COMMIT", "t|t")
}
