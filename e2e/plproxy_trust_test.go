package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestAnArgumentChoosesAStringButCannotWriteOne(t *testing.T) {
	t.Parallel()
	r := newProxyRig(t, server.Config{})
	conn, oracle := r.Connect(t), pgtest.Connect(t, realProxy(t))
	pgtest.Exec(t, oracle, r.fill(proxyScript(t, "proxy.sql")))

	// Partitions 1 and 2 are on one server, and only the first is a target. The argument is the end of a database's name.
	prefix := r.conninfos[2][:len(r.conninfos[2])-1]
	for !strings.HasPrefix(r.conninfos[1], prefix) {
		prefix = prefix[:len(prefix)-1]
	}
	target, other := strings.TrimPrefix(r.conninfos[1], prefix), strings.TrimPrefix(r.conninfos[2], prefix)
	for i, test := range []struct {
		function string
		lookup   bool
	}{
		{`LANGUAGE sql AS $$ SELECT '@' || n $$`, false},
		{`RETURN format('@%s', n)`, false},
		{`LANGUAGE plpgsql AS $$ DECLARE c text := '@' || n; BEGIN RETURN c; END $$`, false},
		{`LANGUAGE sql AS $$ SELECT conninfo FROM plproxy.conninfos WHERE conninfo = '@' || n $$`, true},
		{`RETURN CASE '@' || n WHEN conninfo_of(1) THEN conninfo_of(1) ELSE conninfo_of(2) END`, true},
		{`LANGUAGE plpgsql AS $$ DECLARE c text; BEGIN
			SELECT conninfo INTO c FROM plproxy.conninfos WHERE conninfo = '@' || n;
			IF NOT FOUND THEN RAISE 'no shard %', n; END IF;
			RETURN c; END $$`, true},
	} {
		definitions := fmt.Sprintf(`CREATE FUNCTION string%[1]d(n text) RETURNS text %[2]s;
			CREATE FUNCTION call%[1]d(n text) RETURNS integer LANGUAGE plproxy AS $$ CONNECT string%[1]d(n); SELECT part(); $$`,
			i, strings.ReplaceAll(test.function, "@", prefix))
		pgtest.Exec(t, conn, definitions)
		pgtest.Exec(t, oracle, definitions)
		call := func(n string) string { return fmt.Sprintf("SELECT call%d('%s')", i, n) }
		pgtest.Want(t, conn, call(target), pgtest.Rows(t, oracle, call(target))...)
		if test.lookup {
			pgtest.Want(t, conn, call(other), pgtest.Rows(t, oracle, call(other))...)
		} else {
			pgtest.Refused(t, conn, call(other), "42501", "registered target")
		}
	}

	pgtest.Exec(t, conn, "CREATE FUNCTION pg_temp.string3(n text) RETURNS text RETURN n") // no call means that one
	pgtest.Want(t, conn, fmt.Sprintf("SELECT call3('%s') AS again", other), "2")

	// The verdict follows the function, in a session that has been to the database before.
	pgtest.Exec(t, conn, fmt.Sprintf("CREATE OR REPLACE FUNCTION string3(n text) RETURNS text RETURN '%s' || n", prefix))
	pgtest.Refused(t, conn, fmt.Sprintf("SELECT call3('%s')", other), "42501", "registered target")

	pgtest.Exec(t, conn, fmt.Sprintf(`
		CREATE OR REPLACE FUNCTION plproxy.get_cluster_version(cluster_name text) RETURNS integer RETURN 1;
		CREATE OR REPLACE FUNCTION plproxy.get_cluster_partitions(cluster_name text) RETURNS SETOF text
		LANGUAGE sql AS $$ SELECT '%s' || cluster_name $$;
		CREATE FUNCTION on_named() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER '%s'; SELECT part(); $$`, prefix, other))
	pgtest.Want(t, conn, fmt.Sprintf("SELECT on_named(), on_any('%s')", target), "2|1")
	pgtest.Refused(t, conn, fmt.Sprintf("SELECT on_any('%s')", other), "42501", "registered target")
}

// A membership that comes and goes between two of the router's looks at home leaves the catalogs as they were.
func TestARightToCallEndsWithABriefMembership(t *testing.T) {
	t.Parallel()
	r := newProxyRig(t, server.Config{})
	pgtest.Exec(t, r.Connect(t), r.fill(`
		CREATE ROLE proxy_callers; CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO proxy_callers;
		CREATE FUNCTION closed.by_usage() RETURNS integer LANGUAGE plproxy AS $$ CONNECT '@0@'; SELECT 1; $$;
		CREATE FUNCTION by_execute() RETURNS integer LANGUAGE plproxy AS $$ CONNECT '@0@'; SELECT 1; $$;
		REVOKE EXECUTE ON FUNCTION by_execute FROM PUBLIC; GRANT EXECUTE ON FUNCTION by_execute TO proxy_callers`))
	home, bob := pgtest.Connect(t, r.Home.URL), pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_bob")))
	for round := range 3 { // a look may fall between the two
		for _, function := range []string{"by_execute", "closed.by_usage"} {
			call := fmt.Sprintf("SELECT %s() AS round%d", function, round)
			pgtest.Exec(t, home, "GRANT proxy_callers TO proxy_bob")
			pgtest.Want(t, bob, call, "1")
			pgtest.Exec(t, home, "REVOKE proxy_callers FROM proxy_bob")
			pgtest.Eventually(t, "the call is refused", func() bool { return pgtest.Code(pgtest.Try(t, bob, call)) == "42501" })
			pgtest.Fails(t, bob, call, "42501")
		}
	}
}
