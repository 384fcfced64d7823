package reshape_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// TestRefusals runs each case in a transaction of its own. What a case commits stays for the cases after it.
func TestRefusals(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, "app")
	pgtest.Golden(t, "testdata/*.txt", func(calls string) string {
		err := r.try(t.Context(), r.home, calls)
		if err == nil {
			return strings.Join(append([]string{"ok"}, r.warnings...), "\n")
		}
		e := sqlerr.From(err)
		return strings.TrimSpace(strings.ReplaceAll(fmt.Sprintf("%s %s\n%s", e.Code, e.Message, e.Hint), r.routerID, "ID"))
	})
}

func TestCallOutsideTheRouter(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	for _, sql := range []string{
		"CALL shunt.disable_routing()",
		"DO $$ BEGIN CALL shunt.disable_routing(); END $$",
		"BEGIN; SET LOCAL session_replication_role = replica; CALL shunt.disable_routing(); COMMIT",
	} {
		r.requireError(pgtest.Fails(t, r.home, sql, "55000"), "55000", "disable_routing", "through pgshunt")
	}
	pgtest.Want(t, r.home, "SELECT enabled FROM shunt.installation", "t")
}

func TestUnfitTargets(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	add := func(url string) string { return fmt.Sprintf("CALL shunt.add_target('new', '%s')", url) }
	r.refuse(add(r.homeURL), "22023", "same database as home")
	r.refuse(add(strings.Replace(r.urls[1], "127.0.0.1", "localhost", 1)), "22023", `same database as target "t1"`)

	server := pgtest.Shared(t, 1)
	pgtest.Exec(t, r.on[1], "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
	r.refuse(add(server.URL("latin")), "22023", "LATIN1", "UTF8")
	pgtest.Exec(t, r.on[1], "CREATE DATABASE swedish TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv'")
	r.refuse(add(server.URL("swedish")), "22023", "collation", "ICU sv")

	port, err := fixtures.FreePort()
	pgtest.Must(t, err)
	for conninfo, code := range map[string]string{
		fmt.Sprintf("host=127.0.0.1 port=%d password=hunter2", port): "08001",
		"postgres://u:hunter2@127.0.0.1:port/db":                     "22023",
	} {
		e := sqlerr.From(r.try(t.Context(), r.home, add(conninfo)))
		if r.requireError(e, code, `"new"`); strings.Contains(fmt.Sprint(*e), "hunter2") {
			t.Errorf("the password shows in %+v", *e)
		}
	}

	bare := pgtest.Database(t, server)
	r.apply(add(strings.Replace(bare, "@", ":hunter2@", 1)))
	r.warned("lacks the shunt schema")
	pgtest.Want(t, r.home, "SELECT name, number, conninfo LIKE '%hunter2%' FROM shunt.targets ORDER BY 2", "t1|1|f", "new|2|f")
	r.refuse("CREATE TABLE t ();"+mapTo("t", "new"), "42501", "pgshunt install", "accept_mapping")

	r.apply("CALL shunt.remove_target('new'); CREATE TABLE t ();" + mapTo("t", "t1"))
	r.refuse(fmt.Sprintf("CALL shunt.alter_target('t1', '%s')", bare), "22023", "lacks its table public.t")
	r.apply(fmt.Sprintf("CALL shunt.alter_target('t1', '%s')", strings.Replace(r.urls[1], "@", ":rotated@", 1)))
	if s := r.watcher.Snapshot(); s.Targets[1].Config.Password != "rotated" || !s.Up.Has(1) {
		t.Errorf("t1 is not up under its new conninfo")
	}
}
