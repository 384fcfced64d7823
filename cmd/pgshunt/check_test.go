package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/check"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestCheck(t *testing.T) {
	r := routertest.New(t, 3)
	conn, t1, t2 := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Exec(t, conn, `CREATE TABLE copied (id int PRIMARY KEY, v json); INSERT INTO copied VALUES (1, '1'), (2, '2');
		CREATE TABLE divided (id int REFERENCES copied); INSERT INTO divided VALUES (1), (2); CREATE TABLE whole (id int UNIQUE); CREATE TABLE third ();
		CALL shunt.add_mapping('public', 'copied', 't1'); CALL shunt.add_mapping('public', 'copied', 't2');
		CALL shunt.distribute_table('divided', method => 'list', key => 'id', bounds => '{1}', targets => '{t1,t2}');
		CALL shunt.add_mapping('public', 'whole', 't1'); CALL shunt.add_mapping('public', 'third', 't3')`)
	contains(t, pgshunt(t.Context(), t, 0, "", "check", "--home", r.Home.URL), "Checked home, 3 targets and 4 placed tables: all is well.")

	pgtest.Exec(t, t2, "UPDATE copied SET v = '3' WHERE id = 2; INSERT INTO divided VALUES (1)")
	pgtest.Exec(t, t1, "ALTER TABLE whole DROP CONSTRAINT whole_id_key")
	pgtest.Exec(t, t1, "BEGIN; PREPARE TRANSACTION 'forgotten'")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[2].URL), "DELETE FROM shunt.acceptance")
	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "INSERT INTO shunt.target VALUES ('t9', 9, 'host=127.0.0.1 port="+strings.Split(freeAddress(t), ":")[1]+"', '')")
	var report check.Report
	pgtest.Must(t, json.NewDecoder(strings.NewReader(pgshunt(t.Context(), t, 1, "", "check", "--home", r.Home.URL, "--format", "json"))).Decode(&report))
	var found []string
	remedies := map[check.Kind]string{}
	for _, f := range report.Findings {
		found, remedies[f.Kind] = append(found, fmt.Sprintf("%s %s %s", f.Kind, f.Database, f.Object)), f.Remedy
	}
	pgtest.SameRows(t, found, []string{"unreachable t9 ", "not_accepted t3 public", "in_doubt t1 forgotten",
		"schema_drift t1 public.whole", "copies_differ t2 public.copied", "misplaced_rows t2 public.divided"})
	refused := pgtest.Fails(t, conn, "CALL shunt.rebalance('divided', '{t1}')", "23514")
	contains(t, refused.Hint, "pgshunt check")

	// The remedies work as they are given.
	remedy := func(kind check.Kind, pattern string) string {
		return regexp.MustCompile(pattern).FindString(remedies[kind])
	}
	pgtest.Exec(t, t1, remedy(check.InDoubt, "ROLLBACK PREPARED '.*'"))
	pgtest.Want(t, t2, remedy(check.Misplaced, `DELETE .* RETURNING \*`), "1")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[2].URL), remedy(check.NotAccepted, `CALL .*\)`))
	pgtest.Exec(t, conn, remedy(check.CopiesDiffer, `CALL .*\)`)+"; CALL shunt.add_mapping('public', 'whole', 't1'); CALL shunt.remove_target('t9')")
	pgshunt(t.Context(), t, 0, "", "check", "--home", r.Home.URL)
	pgtest.Want(t, t2, "TABLE copied ORDER BY id", "1|1", "2|2")
}
