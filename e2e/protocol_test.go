package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

type messages = []pgproto3.FrontendMessage

// exchange sends messages, and returns what comes back up to the last ReadyForQuery, without what may differ between servers.
func exchange(t *testing.T, url string, script messages) (replies []string) {
	t.Helper()
	frontend, awaited := pgtest.Connect(t, url).Frontend(), 0
	for _, m := range script {
		frontend.Send(m)
		switch m.(type) {
		case *pgproto3.Sync, *pgproto3.Query:
			awaited++
		}
	}
	must(t, frontend.Flush())
	for awaited > 0 {
		m, err := frontend.Receive()
		must(t, err)
		switch m := m.(type) {
		case *pgproto3.ReadyForQuery:
			awaited--
		case *pgproto3.RowDescription:
			for i := range m.Fields {
				m.Fields[i].TableOID = 0
			}
		case *pgproto3.ErrorResponse:
			*m = pgproto3.ErrorResponse{Code: m.Code, Position: m.Position}
		case *pgproto3.NoticeResponse:
			*m = pgproto3.NoticeResponse{Code: m.Code}
		}
		replies = append(replies, fmt.Sprintf("%T %+[1]v", m))
	}
	return replies
}

func TestMessagesAreThoseOfPostgreSQL(t *testing.T) {
	const tables = "CREATE TABLE d AS SELECT g AS id, g % 3 AS k FROM generate_series(1, 7) g; CREATE TABLE m (id integer PRIMARY KEY)"
	r, reference := routertest.New(t, 2), routertest.Reference(t, tables)
	pgtest.Exec(t, r.Connect(t), tables+`;
		CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}'); CALL shunt.add_mapping('public', 'm', 't1')`)
	sync := &pgproto3.Sync{}
	query := func(sql string) messages { return messages{&pgproto3.Query{String: sql}} }
	portal := func(name, sql string) messages {
		return messages{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{DestinationPortal: name}, &pgproto3.Describe{ObjectType: 'P', Name: name}}
	}
	fetch := func(name string, rows uint32) messages {
		return messages{&pgproto3.Execute{Portal: name, MaxRows: rows}}
	}
	run := func(sql string) messages { return append(portal("", sql), fetch("", 0)...) }

	for name, script := range map[string][]messages{
		"empty queries":       {query(""), query(" ; -- nothing"), run(""), {sync}},
		"several statements":  {query("SELECT 1; SELECT id FROM d ORDER BY 1; SELECT é, nothing FROM d; SELECT 2")},
		"late syntax error":   {query("INSERT INTO m VALUES (1); COMMIT; SELEC"), query("TABLE m"), run("SELECT 1; SELECT 2"), {sync}},
		"implicit rollback":   {query("INSERT INTO m VALUES (1); SELECT 1 / 0"), query("TABLE m")},
		"failed pipeline":     {run("INSERT INTO m VALUES (1)"), run("INSERT INTO m VALUES (1)"), run("SELECT 1"), {sync}, query("TABLE m")},
		"failed transaction":  {query("BEGIN"), query("SELECT 1 / 0"), query("TABLE d"), query("SELEC"), query(""), run("TABLE d"), {sync}, query("COMMIT")},
		"transaction notices": {query("COMMIT"), query("BEGIN; BEGIN; COMMIT AND CHAIN; ROLLBACK"), query("SAVEPOINT s"), query("SET CONSTRAINTS ALL DEFERRED")},
		"named statements": {{
			&pgproto3.Parse{Name: "s", Query: "SELECT k FROM d WHERE id = $1"}, &pgproto3.Describe{ObjectType: 'S', Name: "s"}, sync,
			&pgproto3.Bind{PreparedStatement: "s", ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{0, 0, 0, 5}}, ResultFormatCodes: []int16{1}},
			&pgproto3.Execute{}, &pgproto3.Execute{}, sync,
			&pgproto3.Bind{PreparedStatement: "s"}, sync,
			&pgproto3.Parse{Name: "s", Query: "SELECT 1"}, sync,
			&pgproto3.Query{String: "DEALLOCATE s"}, &pgproto3.Bind{PreparedStatement: "s"}, sync,
			&pgproto3.Close{ObjectType: 'S', Name: "s"}, &pgproto3.Execute{Portal: "p"}, sync,
		}},
		"interleaved portals": {
			query("BEGIN"), portal("a", "SELECT id FROM d ORDER BY id"), portal("b", "SELECT k, count(*) FROM d GROUP BY 1 ORDER BY 1"),
			portal("c", "SELECT 'row' FROM d"), fetch("a", 2), fetch("b", 2), fetch("c", 4), {sync}, query("SELECT count(*) FROM d"),
			fetch("a", 5), fetch("b", 2), fetch("c", 0), fetch("a", 1), {sync}, query("COMMIT"), fetch("a", 1), {sync},
		},
		"a cursor as a portal": {
			query("BEGIN; DECLARE a CURSOR FOR SELECT id FROM d ORDER BY 1; DECLARE b BINARY CURSOR FOR SELECT 1"),
			{&pgproto3.Describe{ObjectType: 'P', Name: "a"}, &pgproto3.Describe{ObjectType: 'P', Name: "b"}},
			fetch("a", 2), fetch("b", 0), {sync}, query("FETCH a"), fetch("a", 9), fetch("none", 1), {sync},
		},
		"bound before a write": {
			query("BEGIN"), portal("a", "SELECT sum(k) FROM d"), portal("b", "TABLE m"), {sync},
			query("UPDATE d SET k = 9; INSERT INTO m VALUES (1)"), fetch("a", 0), fetch("b", 0), {sync}, query("ROLLBACK"),
		},
		"listed statements": {
			{&pgproto3.Parse{Name: "s", Query: "SELECT k FROM d WHERE id = $1"}, sync},
			query("PREPARE q AS SELECT 1"),
			query("SELECT name || statement || parameter_types::text || from_sql AS s FROM pg_prepared_statements ORDER BY 1"),
		},
		"suspended at Sync": {portal("", "SELECT id FROM d ORDER BY id DESC"), fetch("", 3), {sync}, fetch("", 3), {sync}},
		"returning":         {query("BEGIN"), portal("", "INSERT INTO m VALUES (1), (2), (3) RETURNING id"), fetch("", 2), fetch("", 2), {sync}, query("ROLLBACK")},
		"binary cursor":     {query("BEGIN; DECLARE c BINARY CURSOR FOR SELECT id FROM d ORDER BY 1; FETCH 2 FROM c"), run("FETCH 2 FROM c"), {sync}},
	} {
		t.Run(name, func(t *testing.T) {
			got, want := exchange(t, r.URL, slices.Concat(script...)), exchange(t, reference, slices.Concat(script...))
			if !slices.Equal(got, want) {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}

func TestTypesHaveHomesOIDs(t *testing.T) {
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (m mood, ms mood[]);
		CREATE TABLE t (id integer, moods mood[], p pair);
		INSERT INTO t SELECT g, '{sad,glad}', ROW('glad', '{sad}')::pair FROM generate_series(1, 9) g;
		CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')`)
	conn, err := pgx.Connect(t.Context(), r.URL)
	must(t, err)
	defer conn.Close(t.Context())
	types, err := conn.LoadTypes(t.Context(), []string{"mood", "_mood", "pair"})
	must(t, err)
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
	must(t, err)
	if _, err = conn.CopyFrom(t.Context(), strings.NewReader("c\nd\te\n"), "COPY m (body) FROM STDIN"); err == nil {
		t.Error("a line with too many fields was accepted")
	}
	var out bytes.Buffer
	_, err = conn.CopyTo(t.Context(), &out, "COPY (SELECT id, body FROM m ORDER BY id) TO STDOUT (FORMAT csv)")
	if must(t, err); out.String() != "1,a\n2,b\n" {
		t.Errorf("copied out %q", out.String())
	}
}
