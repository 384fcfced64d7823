package e2e

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestTypesHaveHomesOIDs(t *testing.T) {
	t.Parallel()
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
