package e2e

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestSessionStateIsAsInOnePostgreSQL(t *testing.T) {
	t.Parallel()
	playScenes(t, "testdata/state/sessions.txt", 1)
}

func TestRightsAreAsInOnePostgreSQL(t *testing.T) {
	t.Parallel()
	playScenes(t, "testdata/state/rights.txt", 1)
}

func TestTheFirstLocksComeBeforeTheSnapshot(t *testing.T) {
	t.Parallel()
	playScenes(t, "testdata/state/locks.txt", 2)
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
	ctx, cancel := context.WithTimeout(t.Context(), pgtest.Patience)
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
