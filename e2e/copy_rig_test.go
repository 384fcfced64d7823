package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	referenceURL      string
	notices           *[]string
	mixed             bool // the targets are not of home's version
}

func newCopyRig(t *testing.T, schema, layout string) *copyRig {
	t.Helper()
	r := &copyRig{Router: routertest.New(t, 3), referenceURL: routertest.Reference(t, schema), notices: new([]string)}
	r.router, r.reference = r.listen(t, r.URL), r.listen(t, r.referenceURL)
	r.mixed = pgtest.Connect(t, r.Targets[0].URL).ParameterStatus("server_version") != r.reference.ParameterStatus("server_version")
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
	config := pgtest.Config(t, url)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { *r.notices = append(*r.notices, n.Message+" "+n.Where) }
	return pgtest.ConnectConfig(t, config)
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

// versionBound matches what the versions read differently. Where they are mixed, either may refuse it, but none may load other rows.
var versionBound = regexp.MustCompile(`\\\.|DEFAULT '|ON_ERROR`)

// sameLoad requires COPY table ... to end alike on both sides, with the same notices and rows. It undoes the load.
func (r *copyRig) sameLoad(t *testing.T, table, rest string, file frames) {
	t.Helper()
	var outcomes [2][]string
	for i, conn := range []*pgconn.PgConn{r.router, r.reference} {
		pgtest.Exec(t, conn, "BEGIN; SELECT setval('"+table+"_n_seq', 1)")
		*r.notices = nil
		source := file
		tag, err := conn.CopyFrom(t.Context(), &source, "COPY "+table+" "+rest)
		refused := err != nil && (conn == r.router || strings.Contains(err.Error(), "not recognized"))
		if refused && r.mixed && versionBound.MatchString(rest+file.file) {
			pgtest.Exec(t, conn, "ROLLBACK")
			return
		}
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
	pgtest.Must(t, err)
	return file.String()
}

func countedLines(from, to int, format string) string {
	var file strings.Builder
	for id := from; id <= to; id++ {
		fmt.Fprintf(&file, format, id)
	}
	return file.String()
}
