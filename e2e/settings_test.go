package e2e

import (
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestSettingsFollowTheSessionAndNoOther(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	const seen = "SELECT DISTINCT current_setting('TimeZone'), nullif(current_setting('app.who', true), '') FROM d"
	a, b := pgtest.Connect(t, r.URL+"&timezone=Asia/Tokyo&options=-c%20app.who%3Dann"), r.Connect(t)
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	pgtest.Want(t, b, seen, "UTC|NULL")

	pgtest.Exec(t, b, `CREATE FUNCTION become(text) RETURNS text LANGUAGE sql AS $$SELECT set_config('app.who', $1, false)$$`)
	pgtest.Exec(t, b, "SELECT become('bob'); SET TIME ZONE 'Europe/Oslo'")
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	pgtest.Want(t, b, seen, "Europe/Oslo|bob")

	pgtest.Want(t, a, "BEGIN; SET TIME ZONE 'UTC'; SAVEPOINT s; SET LOCAL app.who = 'cy';"+seen+"; ROLLBACK TO s;"+seen+"; ROLLBACK;"+seen,
		"UTC|cy", "UTC|ann", "Asia/Tokyo|ann")
	pgtest.Exec(t, a, "SET TIME ZONE 'UTC'")
	if got := a.ParameterStatus("TimeZone"); got != "UTC" {
		t.Errorf("the client was told that its time zone is %s", got)
	}
	pgtest.Exec(t, a, "RESET ALL")
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	if got := a.ParameterStatus("TimeZone"); got != "Asia/Tokyo" {
		t.Errorf("the client was told that its time zone is %s", got)
	}

	pgtest.Exec(t, b, "DO $$BEGIN EXECUTE 'SET app.' || 'secret = 1'; END$$")
	pgtest.Want(t, a, "SELECT nullif(current_setting('app.secret', true), '')", "NULL")
}

func TestPreparedLiteralsAreReadUnderEachClientsSettings(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	for _, from := range []string{"d WHERE id = 1", "d ORDER BY id LIMIT 1"} {
		for zone, want := range map[string]string{"Asia/Tokyo": "-32400", "UTC": "0"} {
			conn := pgtest.Connect(t, r.URL+"&timezone="+zone)
			_, err := conn.Prepare(t.Context(), "s", "SELECT extract(epoch FROM timestamptz '1970-01-01')::integer FROM "+from, nil)
			pgtest.Must(t, err)
			result := conn.ExecPrepared(t.Context(), "s", nil, nil, nil).Read()
			if pgtest.Must(t, result.Err); string(result.Rows[0][0]) != want {
				t.Errorf("%s in %s: got %s, want %s", from, zone, result.Rows[0][0], want)
			}
		}
	}
}

func TestCustomSettingsFollowWhenNoConstantNamesThem(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE owned (owner text DEFAULT current_setting('app.owner', true));
		CREATE FUNCTION put(name text, value text) RETURNS text LANGUAGE sql AS 'SELECT set_config(name, value, false)'`)
	conn := r.Connect(t)
	pgtest.Must(t, conn.ExecParams(t.Context(), "SELECT set_config($1, $2, false)", [][]byte{[]byte("app.a"), []byte("x.y")}, nil, nil, nil).Read().Err)
	pgtest.Exec(t, conn, "SELECT put('app.b', '2'), put('app.' || 'owner', '3')")
	pgtest.Want(t, conn, "SELECT DISTINCT current_setting('app.a'), current_setting('app.b'), current_setting('app.owner') FROM d", "x.y|2|3")
}

func TestClientsCannotSetTheRoutersSettings(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	conn := pgtest.Connect(t, r.URL+"&options=-c%20shunt.pass_guards%3Don")
	pgtest.Exec(t, conn, `CREATE FUNCTION peek() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM d); END';
		CREATE FUNCTION put(name text, value text) RETURNS text LANGUAGE sql AS 'SELECT set_config(name, value, false)';
		CREATE FUNCTION unfence() RETURNS text LANGUAGE sql AS $$SELECT set_config('shunt.layout' || '_version', '', true)$$;
		CALL shunt.add_mapping('public', 'unfence', 't1')`)
	for _, sql := range []string{
		"SET shunt.pass_guards = on", "RESET shunt.layout_version", "SELECT set_config('SHUNT.pass_guards', 'on', true), peek()",
		"SELECT put('shunt.pass_guards', 'on')", "DO $$BEGIN SET shunt.layout_version = 99; END$$",
		"SELECT set_config('shunt.pass' || '_guards', 'on', true); SELECT peek()", "SELECT unfence(); DELETE FROM m",
	} {
		pgtest.Refused(t, conn, sql, "42501", "only by the router")
	}
	pgtest.Refused(t, conn, "SELECT peek()", "0A000", "not at home")
}

// Each client has a tenant of its own or none, and sets it for the session or for each transaction.
func TestBusyClientsKeepTheirOwnState(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 2})
	var clients sync.WaitGroup
	for i := range 6 {
		conn := r.Connect(t)
		before, after, tenant := "", "", "none"
		switch i % 3 {
		case 0:
			tenant = strconv.Itoa(i)
			pgtest.Exec(t, conn, "SET app.tenant = "+tenant)
		case 1:
			tenant = strconv.Itoa(i)
			before, after = "BEGIN; SET LOCAL app.tenant = "+tenant+";", "; COMMIT"
		}
		value := func(sql string) string {
			results, err := conn.Exec(t.Context(), sql).ReadAll()
			if i := slices.IndexFunc(results, func(r *pgconn.Result) bool { return len(r.Rows) == 1 }); i >= 0 && err == nil {
				return string(results[i].Rows[0][0])
			}
			t.Errorf("%s: %v", sql, err)
			return ""
		}
		clients.Go(func() {
			for range 8 {
				id := value("INSERT INTO m DEFAULT VALUES RETURNING id")
				seen := value(before + "SELECT coalesce(current_setting('app.tenant', true), 'none') FROM d WHERE id = " + id + after)
				if last := value("SELECT lastval()"); seen != tenant || last != id {
					t.Errorf("client %d saw tenant %q, and %s after drawing %s", i, seen, last, id)
				}
			}
		})
	}
	clients.Wait()
}

func TestTheRoutersConnectionsIgnoreWhatUsersSet(t *testing.T) {
	t.Parallel()
	c := routertest.Cluster(t, 2)
	for _, db := range c.Databases() {
		pgtest.Must(t, fixtures.Exec(t.Context(), db.URL, `
			CREATE FUNCTION to_jsonb(record) RETURNS jsonb LANGUAGE plpgsql AS $$BEGIN RAISE 'a user''s function ran'; END$$;
			DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database()); END$$`))
	}
	r := routertest.Ready(t, c, server.Config{})
	conn := pgtest.Connect(t, r.URL+"&application_name=mine&options=-c%20statement_timeout%3D60s")
	pgtest.Exec(t, conn, "CREATE TABLE t AS SELECT generate_series(1, 9) id; CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')")
	pgtest.Want(t, conn, "DELETE FROM t WHERE id > 2; SELECT count(*) FROM t", "2")
}
