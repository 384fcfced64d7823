package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestTypesHaveHomesOIDs(t *testing.T) {
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (m mood, ms mood[]);
		CREATE TABLE t (id integer, moods mood[], p pair);
		INSERT INTO t SELECT g, '{sad,glad}', ROW('glad', '{sad}')::pair FROM generate_series(1, 9) g;
		CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')`)
	conn, err := pgx.Connect(t.Context(), r.URL)
	pgtest.Must(t, err)
	defer conn.Close(t.Context())
	types, err := conn.LoadTypes(t.Context(), []string{"mood", "_mood", "pair"})
	pgtest.Must(t, err)
	conn.TypeMap().RegisterTypes(types)

	type pair struct {
		M  string
		Ms []string
	}
	for _, rest := range []string{"AND id = 3", "", "ORDER BY id", "ORDER BY rank() OVER ()"} {
		var got pair
		var moods []string
		err := conn.QueryRow(t.Context(), "SELECT p, moods FROM t WHERE p = $1::pair AND moods = $2 "+rest,
			pgx.QueryResultFormats{1}, pair{"glad", []string{"sad"}}, []string{"sad", "glad"}).Scan(&got, &moods)
		if err != nil || fmt.Sprint(got, moods) != "{glad [sad]} [sad glad]" {
			t.Errorf("%q gave %v %v, %v", rest, got, moods, err)
		}
	}
}

func TestCopyOnOneTarget(t *testing.T) {
	conn := spread(t, server.Config{}).Connect(t)
	_, err := conn.CopyFrom(t.Context(), strings.NewReader("a\nb\n"), "COPY m (body) FROM STDIN")
	pgtest.Must(t, err)
	if _, err = conn.CopyFrom(t.Context(), strings.NewReader("c\nd\te\n"), "COPY m (body) FROM STDIN"); err == nil {
		t.Error("a line with too many fields was accepted")
	}
	var out bytes.Buffer
	_, err = conn.CopyTo(t.Context(), &out, "COPY (SELECT id, body FROM m ORDER BY id) TO STDOUT (FORMAT csv)")
	if pgtest.Must(t, err); out.String() != "1,a\n2,b\n" {
		t.Errorf("copied out %q", out.String())
	}
}
