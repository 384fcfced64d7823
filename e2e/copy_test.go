package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// copyLayouts places tables that all have the columns of copyColumns.
var copyLayouts = map[string]string{
	"hashed":  "CALL shunt.distribute_table('hashed', key => 'id', targets => '{t1,t2,t3}')",
	"by_name": "CALL shunt.distribute_table('by_name', key => 'name', targets => '{t1,t2,t3}')",
	"by_n":    "CALL shunt.distribute_table('by_n', key => 'n', targets => '{t1,t2,t3}')",
	"priced":  "CALL shunt.distribute_table('priced', key => 'price', targets => '{t1,t2,t3}')",
	"ranged":  "CALL shunt.distribute_table('ranged', method => 'range', key => 'at', bounds => '{2026-01-02,2026-01-03}', targets => '{t1,t2,t3}')",
	"listed":  "CALL shunt.distribute_table('listed', method => 'list', key => 'name', bounds => '{a,é}', targets => '{t1,t2,t3}')",
	"dealt":   "CALL shunt.distribute_table('dealt', method => 'round_robin', targets => '{t1,t2,t3}')",
	"copied":  "CALL shunt.add_mapping('public', 'copied', 't1'); CALL shunt.add_mapping('public', 'copied', 't3')",
	"mapped":  "CALL shunt.add_mapping('public', 'mapped', 't2')",
}

const copyColumns = `(id integer CHECK (id <> 13), name varchar(8) DEFAULT E'a\t"b,\\', price numeric(6,1),
	at timestamptz(0) DEFAULT '2026-01-02 12:00Z', n serial, twice bigint GENERATED ALWAYS AS (n * 2) STORED)`

// A copyRig is a router and one PostgreSQL with the same tables.
type copyRig struct {
	*routertest.Router
	router, reference *pgconn.PgConn
	notices           *[]string
}

func newCopyRig(t *testing.T, schema, layout string) *copyRig {
	t.Helper()
	r := &copyRig{Router: routertest.New(t, 3), notices: new([]string)}
	r.router, r.reference = r.listen(t, r.URL), r.listen(t, routertest.Reference(t, schema))
	pgtest.Exec(t, r.router, schema+";"+layout)
	return r
}

func everyLayout(t *testing.T) *copyRig {
	t.Helper()
	var schema, layout string
	for table, call := range copyLayouts {
		schema, layout = schema+"CREATE TABLE "+table+copyColumns+";", layout+call+";"
	}
	return newCopyRig(t, schema, layout)
}

func (r *copyRig) listen(t *testing.T, url string) *pgconn.PgConn {
	t.Helper()
	config, err := pgconn.ParseConfig(url)
	must(t, err)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { *r.notices = append(*r.notices, n.Message+" "+n.Where) }
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

// frames gives a file a few bytes at a time, each time as a message of its own, and then end.
type frames struct {
	file string
	size int
	end  error
}

func (f *frames) Read(p []byte) (int, error) {
	if f.file == "" {
		return 0, f.end
	}
	n := copy(p[:min(len(p), f.size)], f.file)
	f.file = f.file[n:]
	return n, nil
}

func whole(file string) frames { return frames{file, len(file), io.EOF} }

func verdict(tag pgconn.CommandTag, err error) string {
	if report, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Sprintf("%s %s\n%s\n%s", report.Code, report.Message, report.Hint, report.Where)
	}
	return fmt.Sprint(tag, err)
}

// sameLoad requires COPY table ... to end alike on both sides, with the same notices and rows. It undoes the load.
func (r *copyRig) sameLoad(t *testing.T, table, rest string, file frames) {
	t.Helper()
	var outcomes [2][]string
	for i, conn := range []*pgconn.PgConn{r.router, r.reference} {
		pgtest.Exec(t, conn, "BEGIN; SELECT setval('"+table+"_n_seq', 1)")
		*r.notices = nil
		source := file
		tag, err := conn.CopyFrom(t.Context(), &source, "COPY "+table+" "+rest)
		outcomes[i] = append([]string{verdict(tag, err)}, slices.Sorted(slices.Values(*r.notices))...)
		if err == nil {
			outcomes[i] = append(outcomes[i], slices.Sorted(slices.Values(pgtest.Rows(t, conn, "TABLE "+table)))...)
		}
		if err == nil && i == 0 {
			requirePlaced(t, conn, table)
		}
		pgtest.Exec(t, conn, "ROLLBACK")
	}
	if !slices.Equal(outcomes[0], outcomes[1]) {
		t.Errorf("COPY %s %s of %.600q\ngot  %.900q\nwant %.900q", table, rest, file.file, fmt.Sprint(outcomes[0]), fmt.Sprint(outcomes[1]))
	}
}

// requirePlaced requires a look-up by key, which asks one target, to find all the rows that have the first few keys.
func requirePlaced(t *testing.T, conn *pgconn.PgConn, table string) {
	t.Helper()
	key := map[string]string{"hashed": "id", "by_name": "name", "by_n": "n", "priced": "price", "ranged": "at", "listed": "name"}[table]
	if key == "" {
		return
	}
	for _, row := range pgtest.Rows(t, conn, fmt.Sprintf("SELECT count(*), quote_nullable(%s) FROM %s GROUP BY %[1]s LIMIT 8", key, table)) {
		count, value, _ := strings.Cut(row, "|")
		if value = "= " + value; value == "= NULL" {
			value = "IS NULL"
		}
		pgtest.Want(t, conn, fmt.Sprintf("SELECT count(*) FROM %s WHERE %s %s", table, key, value), count)
	}
}

// sameUnload requires COPY TO to send the same messages on both sides: in one order, or if not ordered, in any.
func (r *copyRig) sameUnload(t *testing.T, sql string, ordered bool) {
	t.Helper()
	var outcomes [2]pieces
	for i, conn := range []*pgconn.PgConn{r.router, r.reference} {
		end := verdict(conn.CopyTo(t.Context(), &outcomes[i], sql))
		if outcomes[i] = append(outcomes[i], end); !ordered {
			slices.Sort(outcomes[i])
		}
	}
	if !slices.Equal(outcomes[0], outcomes[1]) {
		t.Errorf("%s\ngot  %.900q\nwant %.900q", sql, fmt.Sprint(outcomes[0]), fmt.Sprint(outcomes[1]))
	}
}

type pieces []string

func (p *pieces) Write(b []byte) (int, error) {
	*p = append(*p, string(b))
	return len(b), nil
}

func (r *copyRig) dump(t *testing.T, query, options string) string {
	t.Helper()
	var file bytes.Buffer
	_, err := r.reference.CopyTo(t.Context(), &file, "COPY ("+query+") TO STDOUT "+options)
	must(t, err)
	return file.String()
}

func countedLines(from, to int, format string) string {
	var file strings.Builder
	for id := from; id <= to; id++ {
		fmt.Fprintf(&file, format, id)
	}
	return file.String()
}

func TestCopyFrom(t *testing.T) {
	r := everyLayout(t)
	const text, csv, binary = "(id, name) FROM STDIN", "(id, name) FROM STDIN CSV", "(id, name, price, at) FROM STDIN BINARY"
	tuples := r.dump(t, `SELECT g, 'é' || g || repeat(' ', g), g / 7.0, timestamptz '2026-01-01 23:59:59Z' + g * interval '0.1 s'
		FROM generate_series(1, 9) g UNION ALL SELECT NULL, NULL, NULL, NULL`, "BINARY")
	untrailed := strings.TrimSuffix(tuples, "\xff\xff")
	for name, c := range map[string]struct{ rest, file string }{
		"empty":                {text, ""},
		"every column":         {"FROM STDIN", "1\ta\t1.25\t2026-01-01 23:59:59.6Z\t7\n\\N\t\\N\t\\N\t\\N\t8"},
		"keys for home":        {"(id, name, price, at) FROM STDIN", " +1\tabcdefgh  \t1e1\tJan 2 2026\n2\t\\303\\xa9\t0.96\t2026-01-03 01:00 CET\n"},
		"bad key":              {"(id, name, price, at) FROM STDIN", "1\ta\t1\t2026-01-01\nx\tmuch too long\t1e9\tnever\n13\ta\t1\t2026-01-01\n"},
		"first bad line":       {text, countedLines(14, 9000, "%d\ta\n") + "13\ta\n" + countedLines(1, 9000, "%d\ttoo long a name\n")},
		"long bad line":        {text, "13" + strings.Repeat(" ", 95) + "\ta\n"},
		"short and long rows":  {text, "1\ta\n2\n3\ta\tb\n"},
		"extra field":          {text, "1\ta\n3\ta\t4\n"},
		"end marker":           {text, "1\ta\r\n2\tb\r\n\\.\r\nrubbish"},
		"marker after data":    {text, "1\ta\n2\tb\\.\n3\tc\n"},
		"corrupt marker":       {text, "1\ta\n2\tb\n\\.x\n"},
		"marker in CSV":        {"(name) FROM STDIN CSV", "a\n\\.x\n\"\\.\"\n\\.\nb\n"},
		"mixed line ends":      {text, "1\ta\r2\tb\r3\tc\r\n4\td\r"},
		"final backslash":      {text, "1\ta\\\nb\n2\tb\\"},
		"byte order mark":      {csv, "\ufeff1,a\n"},
		"marked header":        {csv + " HEADER", "\ufeffid,name\r\n1,a\r\n2,\"b\r\nc\"\r\n"},
		"quoted newlines":      {csv, countedLines(1, 13, "%d,\"a\nb\"\n")},
		"open quote":           {csv, "1,a\n2,b\n3,\"c\n4,d\n"},
		"header matches":       {text + " (FORMAT csv, HEADER match)", "id,\"name\"\n1,a\n"},
		"header differs":       {text + " (HEADER match)", "id\tnom\n1\ta\n"},
		"header is short":      {text + " (HEADER match)", "id\n1\ta\n"},
		"header is missing":    {text + " (HEADER match)", ""},
		"forced":               {text + " (FORMAT csv, NULL 'a', FORCE_NULL (id), FORCE_NOT_NULL (name))", "\"a\",a\n1,\"a\"\n"},
		"forced null":          {text + " (FORMAT csv, FORCE_NULL (name))", "1,\"\"\n2,\n"},
		"escaped options":      {text + ` WITH DELIMITER AS E'\x01' NULL E'\\0' CSV QUOTE '''' ESCAPE E'\\'`, "1\x01'a\\'b'\n2\x01\\0\n"},
		"marker like a serial": {text + " (NULL '3')", "1\ta\n2\tb\n3\tc\n"},
		"latin":                {text + " (ENCODING 'latin1')", "1\t\xe9\n2\t\xe8\xe9\n"},
		"shift JIS":            {"(name, id) FROM STDIN (ENCODING 'sjis', DELIMITER '|')", "\x95\x5c|1\n\x83\x7c\xb1|2\n"},
		"invalid bytes":        {text, "1\ta\n2\t\xffb\n"},
		"where":                {text + " WHERE id % 2 = 1 AND name <> E'\\x63' AND at < now()", "1\ta\n2\tb\n3\tc\n"},
		"bad where":            {text + " WHERE nothing", "1\ta\n"},
		"bad option":           {text + " (DELIMITER 'ab')", "1\ta\n"},
		"bad column":           {"(id, twice) FROM STDIN", "1\t2\n"},
		"freeze":               {text + " (FREEZE)", "1\ta\n"},
		"default marker":       {"(id, name, n) FROM STDIN (DEFAULT 'D')", "1\tD\tD\n2\tb\t70\n3\tc\tD\n"},
		"skipped rows":         {"(id, price) FROM STDIN (ON_ERROR ignore, LOG_VERBOSITY verbose)", "1\t1\nx\t2\n3\ty\n4\t4\n5\tz\n"},
		"binary":               {binary, tuples},
		"no trailer":           {binary, untrailed},
		"after the trailer":    {binary, tuples + "x"},
		"cut tuple":            {binary, tuples[:len(tuples)-5]},
		"other field count":    {binary, untrailed + "\x00\x05"},
		"not binary":           {binary, "1\ta\n"},
	} {
		t.Run(name, func(t *testing.T) {
			for table := range copyLayouts {
				r.sameLoad(t, table, c.rest, whole(c.file))
			}
		})
	}
	t.Run("client gives up", func(t *testing.T) {
		for _, file := range []string{countedLines(1, 9, "%d\ta\n") + "1", countedLines(1, 20, "%d\ta\n")} {
			r.sameLoad(t, "hashed", text, frames{file, 5, errors.New("no more")})
		}
	})
}

func TestCopyTo(t *testing.T) {
	r := everyLayout(t)
	file := countedLines(14, 2500, "%d\té\n") + "1\t\\N\n2\t\n3\t\\\\.\n4\ta,\"b\"\n5\t\\b\\t\\r\\n\\v|\\1\n"
	for _, conn := range []*pgconn.PgConn{r.router, r.reference} {
		for table := range copyLayouts {
			_, err := conn.CopyFrom(t.Context(), strings.NewReader(file), "COPY "+table+" (id, name) FROM STDIN")
			must(t, err)
		}
	}
	for table := range copyLayouts {
		r.sameUnload(t, "COPY public."+table+" (id, name, at, n) TO stdout;", false)
	}
	for _, options := range []string{
		"", "CSV HEADER", "BINARY", "(DELIMITER '|', NULL 'é', HEADER)", `(FORMAT csv, QUOTE '''', ESCAPE E'\\', FORCE_QUOTE (name))`,
		"(FORMAT csv, FORCE_QUOTE *)", "(ENCODING 'latin1', HEADER)", "(FORMAT csv, FORCE_QUOTE (nothing))", "(HEADER match)",
	} {
		for _, query := range []string{
			"SELECT * FROM hashed ORDER BY id",
			"SELECT name FROM dealt WHERE id < 9 ORDER BY id",
			`SELECT name, rank() OVER (ORDER BY h.id) AS "é)" FROM hashed h JOIN by_name USING (name) WHERE name <> 'é' ORDER BY 2`,
			"SELECT name FROM mapped WHERE false",
		} {
			r.sameUnload(t, "COPY ("+query+") TO STDOUT "+options, true)
		}
	}
	for _, sql := range []string{
		"COPY hashed TO STDOUT CSV HEADER", "COPY hashed (nothing) TO STDOUT", "COPY hashed (id, id) TO STDOUT", "COPY hashed (twice) TO STDOUT",
		"COPY (SELECT FROM hashed WHERE id < 3) TO STDOUT", "COPY (SELECT nothing FROM hashed) TO STDOUT", "COPY (DELETE FROM hashed) TO STDOUT",
		"COPY (SELECT id INTO other FROM hashed) TO STDOUT", "COPY (SELECT 1) TO STDOUT", "COPY nothing TO STDOUT",
		"COPY (DELETE FROM hashed WHERE id = 4 RETURNING name) TO STDOUT CSV",
	} {
		r.sameUnload(t, sql, false)
	}
}

func TestCopyEvaluatesDefaultsOnce(t *testing.T) {
	const columns = `(id integer, u uuid DEFAULT gen_random_uuid(), x float8 DEFAULT random(), at timestamptz DEFAULT now(),
		i bigint GENERATED ALWAYS AS IDENTITY)`
	r := newCopyRig(t, "CREATE TABLE c "+columns+"; CREATE TABLE d "+columns+"; CREATE TABLE m "+columns+"; CREATE TABLE h "+columns, `
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', key => 'u', targets => '{t1,t2}'); CALL shunt.add_mapping('public', 'm', 't3')`)
	pgtest.Exec(t, r.router, "SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5")
	pgtest.Exec(t, r.router, "BEGIN; SELECT FROM c")
	for _, table := range []string{"c", "d", "m", "h"} {
		_, err := r.router.CopyFrom(t.Context(), strings.NewReader(countedLines(1, 9000, "%d\n")), "COPY "+table+" (id) FROM STDIN")
		must(t, err)
		pgtest.Want(t, r.router, "SELECT lastval()", "9000")
		pgtest.Want(t, r.router, "SELECT count(DISTINCT u), count(DISTINCT x), bool_and(at = now() AND i = id) FROM "+table, "9000|9000|t")
	}
	pgtest.Exec(t, r.router, "COMMIT")
	const digest = "SELECT md5(string_agg(c::text, '' ORDER BY id)) FROM c"
	pgtest.Want(t, pgtest.Connect(t, r.Targets[0].URL), digest, pgtest.Rows(t, pgtest.Connect(t, r.Targets[1].URL), digest)...)
	for _, u := range pgtest.Rows(t, r.router, "SELECT u FROM d WHERE id < 9") {
		pgtest.Want(t, r.router, "SELECT count(*) FROM d WHERE u = '"+u+"'", "1")
	}
}

func TestCopyMeetsConstraintsAndTriggers(t *testing.T) {
	r := newCopyRig(t, `CREATE TABLE parent (id integer PRIMARY KEY, n serial); INSERT INTO parent SELECT generate_series(1, 3000);
		CREATE TABLE child (id integer REFERENCES parent, n serial);
		CREATE FUNCTION loud() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN RAISE NOTICE '% %', NEW.id, repeat('.', 4000); IF NEW.id = 2 THEN RETURN NULL; END IF; RETURN NEW; END $$;
		CREATE TRIGGER loud BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION loud()`, `
		CALL shunt.distribute_table('parent', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('child', key => 'id', colocate_with => 'parent')`)
	r.sameLoad(t, "parent", "(id) FROM STDIN", whole(countedLines(3001, 9000, "%d\n")+countedLines(3001, 3009, "%d\n")))
	r.sameLoad(t, "child", "(id) FROM STDIN", whole(countedLines(1, 3000, "%4000d\n")))
	r.sameLoad(t, "child", "(id) FROM STDIN", whole("1\n3001\n4\n"))
	r.sameLoad(t, "child", "(id) FROM STDIN", whole("3001\n3\n4\nx\n5\n6\n"))

	_, err := r.router.CopyFrom(t.Context(), strings.NewReader(countedLines(3001, 3020, "%d\n")+"1\n"), "COPY parent (id) FROM STDIN")
	if err == nil {
		t.Error("a duplicate key was accepted")
	}
	pgtest.Want(t, r.router, "SELECT count(*) FROM parent", "3000")
}

func TestCopyRefusals(t *testing.T) {
	r := everyLayout(t)
	for _, sql := range []string{"COPY mapped FROM 'rows.txt'", "COPY hashed TO PROGRAM 'true'", "COPY (TABLE copied) TO '/dev/null'"} {
		refused(t, r.router, sql, "0A000", `\copy`)
	}
	refused(t, r.router, "COPY copied FROM STDIN WHERE random() < 0.5", "0A000", "random", "INSERT")
	refused(t, r.router, "COPY hashed FROM STDIN (ON_ERROR ignore, REJECT_LIMIT 5)", "0A000", "REJECT_LIMIT")
	got := verdict(r.router.CopyFrom(t.Context(), strings.NewReader("2026-01-01\ntoday\n"), "COPY ranged (at) FROM STDIN"))
	if !strings.HasPrefix(got, "0A000") || !strings.HasSuffix(got, "COPY ranged, line 2") {
		t.Errorf("a key that reads the clock gave %s", got)
	}
	pgtest.Exec(t, r.router, "CALL shunt.remove_mapping('public', 'mapped'); CALL shunt.disable_routing()")
	refused(t, r.router, "COPY mapped TO STDOUT", "0A000", "not at home")
	refused(t, r.router, "COPY hashed TO STDOUT", "0A000", "not at home")
}

func TestCopyToStopsAtAGuardThatTheRouterDoesNotKnow(t *testing.T) {
	r := newCopyRig(t, "CREATE TABLE t (id integer)", "")
	r.sameUnload(t, "COPY t TO STDOUT", true)
	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "SELECT shunt.set_guards('t')")
	refused(t, r.router, "COPY t TO STDOUT", "0A000", "not at home")
}
