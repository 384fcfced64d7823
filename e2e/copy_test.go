package e2e

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestCopyFrom(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	r := everyLayout(t)
	file := countedLines(14, 2500, "%d\té\n") + "1\t\\N\n2\t\n3\t\\\\.\n4\ta,\"b\"\n5\t\\b\\t\\r\\n\\v|\\1\n"
	for _, conn := range []*pgconn.PgConn{r.router, r.reference} {
		for table := range copyLayouts {
			_, err := conn.CopyFrom(t.Context(), strings.NewReader(file), "COPY "+table+" (id, name) FROM STDIN")
			pgtest.Must(t, err)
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
	t.Parallel()
	const columns = `(id integer, u uuid DEFAULT gen_random_uuid(), x float8 DEFAULT random(), at timestamptz DEFAULT now(),
		i bigint GENERATED ALWAYS AS IDENTITY)`
	r := newCopyRig(t, "CREATE TABLE c "+columns+"; CREATE TABLE d "+columns+"; CREATE TABLE m "+columns+"; CREATE TABLE h "+columns, `
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', key => 'u', targets => '{t1,t2}'); CALL shunt.add_mapping('public', 'm', 't3')`)
	pgtest.Exec(t, r.router, "SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5")
	pgtest.Exec(t, r.router, "BEGIN; SELECT FROM c")
	for _, table := range []string{"c", "d", "m", "h"} {
		_, err := r.router.CopyFrom(t.Context(), strings.NewReader(countedLines(1, 9000, "%d\n")), "COPY "+table+" (id) FROM STDIN")
		pgtest.Must(t, err)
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
	t.Parallel()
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
	t.Parallel()
	r := everyLayout(t)
	for _, sql := range []string{"COPY mapped FROM 'rows.txt'", "COPY hashed TO PROGRAM 'true'", "COPY (TABLE copied) TO '/dev/null'"} {
		pgtest.Refused(t, r.router, sql, "0A000", `\copy`)
	}
	pgtest.Refused(t, r.router, "COPY copied FROM STDIN WHERE random() < 0.5", "0A000", "random", "INSERT")
	pgtest.Refused(t, r.router, "COPY hashed FROM STDIN (ON_ERROR ignore, REJECT_LIMIT 5)", "0A000", "REJECT_LIMIT")
	for _, table := range []string{"ranged", "copied"} {
		got := verdict(r.router.CopyFrom(t.Context(), strings.NewReader("2026-01-01\ntoday\n"), "COPY "+table+" (at) FROM STDIN"))
		if !strings.HasPrefix(got, "0A000") || !strings.HasSuffix(got, "COPY "+table+", line 2") {
			t.Errorf("a value that reads the clock gave %s", got)
		}
	}
	pgtest.Exec(t, r.router, "CALL shunt.remove_mapping('public', 'mapped'); CALL shunt.disable_routing()")
	pgtest.Refused(t, r.router, "COPY mapped TO STDOUT", "0A000", "not at home")
	pgtest.Refused(t, r.router, "COPY hashed TO STDOUT", "0A000", "not at home")
}

func TestCopyToStopsAtAGuardThatTheRouterDoesNotKnow(t *testing.T) {
	t.Parallel()
	r := newCopyRig(t, "CREATE TABLE t (id integer)", "")
	r.sameUnload(t, "COPY t TO STDOUT", true)
	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "SELECT shunt.set_guards('t')")
	pgtest.Refused(t, r.router, "COPY t TO STDOUT", "0A000", "not at home")
}

func TestCopyInTheExtendedProtocol(t *testing.T) {
	t.Parallel()
	r := newCopyRig(t, `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (id integer, moods mood[] DEFAULT '{glad}', n serial)`,
		"CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')")
	run := func(sql string) []string {
		return []string{"Parse | " + sql, "Bind", "Describe portal", "Execute rows=1"}
	}
	load := func(file string) []string {
		return append(run("COPY t (id) FROM STDIN"), "CopyData | "+file, "Flush", "CopyDone", "Sync")
	}
	sameReplies(t, r.URL, r.referenceURL,
		slices.Concat(load("1\n2\n3\n"), load("4\nx\n"), run("COPY (SELECT * FROM t ORDER BY id) TO STDOUT"), []string{"Sync"}))

	var file strings.Builder
	_, err := r.router.CopyTo(t.Context(), &file, "COPY t TO STDOUT BINARY")
	pgtest.Must(t, err)
	oid := pgtest.Rows(t, r.router, "SELECT encode(oidsend('mood'::regtype), 'hex')")[0]
	if got := strings.Count(hex.EncodeToString([]byte(file.String())), oid); got != 3 {
		t.Errorf("%d of 3 binary arrays have home's OID", got)
	}
	_, err = r.router.CopyFrom(t.Context(), strings.NewReader(file.String()), "COPY t FROM STDIN BINARY")
	pgtest.Must(t, err)
	pgtest.Want(t, r.router, "SELECT count(*) FROM t WHERE moods = '{glad}'", "6")
}

func TestAWaitingLoadCanBeCanceled(t *testing.T) {
	t.Parallel()
	r := newCopyRig(t, "CREATE TABLE t (id integer PRIMARY KEY, pad text)", "CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')")
	pgtest.Exec(t, r.Connect(t), "BEGIN; INSERT INTO t VALUES (1)")
	pgtest.Exec(t, r.router, "BEGIN; INSERT INTO t VALUES (0); SAVEPOINT s")
	ended := make(chan string)
	go func() { // the file is more than the sockets hold
		file := countedLines(1, 30_000, "%d\t"+strings.Repeat(".", 1000)+"\n")
		ended <- verdict(r.router.CopyFrom(t.Context(), strings.NewReader(file), "COPY t FROM STDIN"))
	}()
	watcher := pgtest.Connect(t, r.Targets[0].URL)
	pgtest.Eventually(t, "the load waits for the row", func() bool {
		return pgtest.Rows(t, watcher, "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query ^@ 'COPY'") != nil
	})
	pgtest.Must(t, r.router.CancelRequest(t.Context()))
	if got := <-ended; !strings.HasPrefix(got, pgerrcode.QueryCanceled) {
		t.Errorf("the load ended with %s", got)
	}
	pgtest.Want(t, r.router, "ROLLBACK TO s; SELECT id FROM t", "0")
}

func TestCopyKeepsARolesRights(t *testing.T) {
	t.Parallel()
	r := newCopyRig(t, "", `CREATE ROLE loader LOGIN; CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY, v integer, secret text);
		GRANT INSERT, SELECT (id, v) ON t TO loader; INSERT INTO t (v) VALUES (0);
		CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')`)
	conn := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("loader")))
	_, err := conn.CopyFrom(t.Context(), strings.NewReader("7\n8\n"), "COPY t (v) FROM STDIN")
	pgtest.Must(t, err)
	var file strings.Builder
	_, err = conn.CopyTo(t.Context(), &file, "COPY t (id, v) TO STDOUT CSV")
	pgtest.Must(t, err)
	pgtest.SameRows(t, strings.Fields(file.String()), []string{"1,0", "2,7", "3,8"})
	if got := verdict(conn.CopyTo(t.Context(), &file, "COPY t TO STDOUT")); !strings.HasPrefix(got, "42501") {
		t.Errorf("a column without the privilege gave %s", got)
	}
}

func TestCopyOnOneTarget(t *testing.T) {
	t.Parallel()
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
