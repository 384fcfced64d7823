package e2e

import (
	"regexp"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestCheckFindsALostCopyAChildAndADisabledFence(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn, t2 := r.Connect(t), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Exec(t, conn, `CREATE TABLE copied AS SELECT 1 AS n; CREATE TABLE parent (); CREATE TABLE fenced ();
		CALL shunt.add_mapping('public', '*', 't2'); CALL shunt.add_mapping('public', 'copied', 't1'); CALL shunt.add_mapping('public', 'copied', 't2')`)
	pgtest.Exec(t, t2, "DROP TABLE copied; CREATE TABLE child () INHERITS (parent); ALTER TABLE fenced DISABLE TRIGGER ALL")
	var found []string
	remedies := map[string]string{}
	for _, f := range runCheck(t, r.Cluster).Findings {
		found, remedies[f.Object] = append(found, f.Object), f.Remedy
	}
	pgtest.SameRows(t, found, []string{"public.copied", "public.parent", "public.fenced"})

	for _, call := range regexp.MustCompile(`CALL .*?\)`).FindAllString(remedies["public.copied"], -1) {
		pgtest.Exec(t, conn, call)
	}
	pgtest.Want(t, t2, "DROP TABLE child; TABLE copied;"+regexp.MustCompile(`ALTER .* shunt_fence`).FindString(remedies["public.fenced"]), "1")
	requireTidy(t, r.Cluster)
}

func TestCheckFindsAnotherOwnerAndAnUnloggedTable(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	t1 := pgtest.Connect(t, r.Targets[0].URL)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE taken (); CREATE TABLE fleeting (); CREATE UNLOGGED TABLE scratch ();
		CALL shunt.add_mapping('public', '*', 't1')`)
	pgtest.Exec(t, t1, "CREATE ROLE check_usurper; ALTER TABLE taken OWNER TO check_usurper; ALTER TABLE fleeting SET UNLOGGED")
	var found []string
	for _, f := range runCheck(t, r.Cluster).Findings {
		found = append(found, f.Object)
		pgtest.Exec(t, t1, regexp.MustCompile(`ALTER .*[^.]`).FindString(f.Remedy))
	}
	pgtest.SameRows(t, found, []string{"public.taken", "public.fleeting"})
	requireTidy(t, r.Cluster)
}
