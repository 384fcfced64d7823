package e2e

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A cast is the clients of one server in a scene, by name. "ann@app" logs in as the role app.
type cast struct {
	url      string
	extended bool
	clients  map[string]*pgconn.PgConn
	failure  error // the last
}

// say runs a line of a scene, and returns its rows, sorted, or its SQLSTATE.
func (c *cast) say(t *testing.T, who, sql string) string {
	if c.clients[who] == nil {
		address := c.url
		if _, role, ok := strings.Cut(who, "@"); ok {
			address = pgtest.As(t, address, url.User(role))
		}
		c.clients[who] = pgtest.Connect(t, address)
	}
	conn := c.clients[who]
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var results []*pgconn.Result
	var err error
	switch {
	case sql == "leaves":
		delete(c.clients, who)
		err = conn.Close(ctx)
	case c.extended:
		results = append(results, conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read())
		err = results[0].Err
	default:
		results, err = conn.Exec(ctx, sql).ReadAll()
	}
	if err != nil {
		c.failure = err
		return "error " + sqlerr.From(err).Code
	}
	var rows []string
	for _, result := range results {
		for _, row := range result.Rows {
			rows = append(rows, fmt.Sprintf("%q %v", row, slices.IndexFunc(row, func(value []byte) bool { return value == nil })))
		}
	}
	slices.Sort(rows)
	return fmt.Sprint(rows, conn.ParameterStatus("TimeZone"))
}

// playScenes requires the router, with a few connections to each database, to answer several clients as one PostgreSQL does.
// The file has the schema, the layout and the scenes, divided by "----". A scene is a title, and lines of "client: statement".
// A statement that begins with "!" must fail, and no other may.
func playScenes(t *testing.T, file string, poolSize int) {
	text, err := testdata.ReadFile(file)
	pgtest.Must(t, err)
	parts := strings.Split(string(text), "----\n")
	reference := routertest.Reference(t, parts[0])
	r := routertest.Ready(t, routertest.Cluster(t, 2), server.Config{PoolSize: poolSize})
	pgtest.Exec(t, r.Connect(t), parts[0])
	pgtest.Exec(t, r.Connect(t), parts[1])
	for _, protocol := range []string{"simple", "extended"} {
		for scene := range strings.SplitSeq(strings.TrimSpace(parts[2]), "\n\n") {
			lines := strings.Split(scene, "\n")
			t.Run(protocol+"/"+strings.TrimPrefix(lines[0], "-- "), func(t *testing.T) {
				one := cast{url: reference, extended: protocol == "extended", clients: map[string]*pgconn.PgConn{}}
				routed := cast{url: r.URL, extended: protocol == "extended", clients: map[string]*pgconn.PgConn{}}
				for _, line := range lines[1:] {
					who, sql, _ := strings.Cut(line, ": ")
					sql, fails := strings.CutPrefix(sql, "!")
					if got, want := routed.say(t, who, sql), one.say(t, who, sql); got != want || strings.HasPrefix(want, "error") != fails {
						t.Errorf("%s\ngave %s\nwant %s\nthe last error: %v", line, got, want, routed.failure)
					}
				}
			})
		}
	}
}

func TestSessionStateIsAsInOnePostgreSQL(t *testing.T) {
	playScenes(t, "testdata/state/sessions.txt", 1)
}

func TestRightsAreAsInOnePostgreSQL(t *testing.T) { playScenes(t, "testdata/state/rights.txt", 1) }

func TestNotificationsNameTheirSender(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	config, err := pgconn.ParseConfig(r.URL)
	pgtest.Must(t, err)
	var senders []uint32
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { senders = append(senders, n.PID) }
	listener, err := pgconn.ConnectConfig(t.Context(), config)
	pgtest.Must(t, err)
	defer listener.Close(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	pgtest.Exec(t, listener, "LISTEN news; NOTIFY news")
	want := []uint32{listener.PID()}
	for _, sql := range []string{"NOTIFY news", "SELECT pg_notify('news', max(id)::text) FROM d", "DO $$BEGIN NOTIFY news; END$$"} {
		sender := r.Connect(t)
		pgtest.Exec(t, sender, sql)
		pgtest.Must(t, listener.WaitForNotification(ctx))
		want = append(want, sender.PID())
	}
	// A mapped trigger notifies on its target.
	writer := r.Connect(t)
	pgtest.Exec(t, writer, `CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_notify(TG_TABLE_NAME, ''); RETURN NULL; END$$;
		CALL shunt.add_mapping('public', 'tell', 't1')`)
	pgtest.Exec(t, writer, "CREATE TRIGGER tell AFTER INSERT ON m FOR EACH ROW EXECUTE FUNCTION tell()")
	const insert = "INSERT INTO m DEFAULT VALUES"
	pgtest.Exec(t, listener, "LISTEN m")
	pgtest.Exec(t, listener, insert)
	pgtest.Exec(t, writer, "BEGIN;"+insert+"; ROLLBACK")
	pgtest.Exec(t, writer, insert)
	pgtest.Must(t, listener.WaitForNotification(ctx))
	pgtest.Exec(t, listener, "UNLISTEN m")
	pgtest.Exec(t, listener, insert)
	want = append(want, listener.PID(), writer.PID())
	if !slices.Equal(senders, want) {
		t.Errorf("the senders were %d, want %d", senders, want)
	}
}

func TestCurrvalAfterManyDrawsIsRightOrAnError(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	a, b := r.Connect(t), r.Connect(t)
	const insert = "INSERT INTO m DEFAULT VALUES RETURNING id"
	for range 100 {
		pgtest.Exec(t, a, insert)
	}
	pgtest.Exec(t, b, insert)
	pgtest.Fails(t, a, "SELECT currval('m_id_seq')", "55000")
	id := pgtest.Rows(t, a, insert)
	pgtest.Exec(t, b, insert)
	pgtest.Want(t, a, "SELECT lastval()", id...)
}

func TestClientsCannotSetTheRoutersSettings(t *testing.T) {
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

func TestPooledConnectionsKeepNothingOfAChangedRole(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	admin := r.Connect(t)
	login := func() *pgconn.PgConn { return pgtest.Connect(t, pgtest.As(t, r.URL, url.User("state_changed"))) }
	pgtest.Exec(t, admin, "CREATE ROLE state_changed LOGIN SUPERUSER; ALTER ROLE state_changed SET lock_timeout = '7s'")
	pgtest.Want(t, login(), "SHOW lock_timeout", "7s")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed RESET ALL")
	pgtest.Want(t, login(), "SHOW lock_timeout", "0")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed NOSUPERUSER")
	pgtest.Fails(t, login(), "SET SESSION AUTHORIZATION postgres", "42501")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed RENAME TO state_renamed; CREATE ROLE state_changed LOGIN")
	pgtest.Want(t, login(), "SELECT current_user", "state_changed")
}

// Each client has a tenant of its own or none, and sets it for the session or for each transaction.
func TestBusyClientsKeepTheirOwnState(t *testing.T) {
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
