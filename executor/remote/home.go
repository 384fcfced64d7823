package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A Querier runs a query as a part of the client's statement, and returns its rows as text.
type Querier func(sql string, args []Value) ([][][]byte, error)

// firstColumn returns the query for the first column of an item of FROM, and its type.
func firstColumn(item string) string {
	return "SELECT a::pg_catalog.text, pg_catalog.pg_typeof(a)::pg_catalog.oid::pg_catalog.text FROM " + item + " s (a)"
}

// ownContext reports whether a function's queries at home run with other rights or settings than the statement does.
func ownContext(f *plproxy.Function) bool { return f.Definer != "" || f.Settings != nil }

// A column is the first column of what the query of a Place or a hash gave.
type column struct {
	oid    uint32
	values [][]byte
}

func querySQL(f *plproxy.Function, q *plproxy.Query, refer func(argument int) string) string {
	if q.IsCall && (q == f.Hash || f.Connects) {
		return "SELECT * FROM " + q.SQL(refer)
	}
	return "SELECT " + q.SQL(refer)
}

// reference returns the SQL for an argument, of some type, in a query that goes to run.
func reference(f *plproxy.Function, argument int, t plproxy.Type) string {
	if ownContext(f) {
		return fmt.Sprintf("($1[%d]::%s)", argument+1, t.SQL)
	}
	return plproxy.Parameter(argument)
}

// run runs a query of two text columns, with a function's rights and settings.
func (c *Caller) run(f *plproxy.Function, sql string, args []Value) ([][][]byte, error) {
	if !ownContext(f) {
		return c.queryInStatement(sql, args)
	}
	texts := make([][]byte, len(args))
	for i, arg := range args {
		texts[i] = arg.Bytes
	}
	if f.Definer != "" {
		return c.asDefiner(f, sql, texts)
	}
	return c.queryInStatement(evaluation, c.evaluationArgs(f.Settings, sql, texts))
}

// evaluate runs the query of a Place or a hash.
func (c *Caller) evaluate(f *plproxy.Function, q *plproxy.Query, args []Value) (result column, err error) {
	rows, err := c.run(f, firstColumn("("+querySQL(f, q, func(i int) string {
		if q == f.Hash {
			return reference(f, i, f.HashType(i))
		}
		return reference(f, i, f.Arguments[i].Type)
	})+")"), args)
	for _, row := range rows {
		oid, _ := strconv.ParseUint(string(row[1]), 10, 32) // home printed it
		result = column{uint32(oid), append(result.values, row[0])}
	}
	return result, err
}

// evaluateSplit is evaluate for the hashes of all n elements of a call's split arrays, in one query.
func (c *Caller) evaluateSplit(f *plproxy.Function, args []Value, n int) ([]column, error) {
	var elements []byte
	for _, i := range f.Split {
		elements = fmt.Appendf(elements, `, pg_catalog.unnest(%s) AS "element#%d"`, reference(f, i, f.Arguments[i].Type), i)
	}
	hash := querySQL(f, f.Hash, func(i int) string {
		if slices.Contains(f.Split, i) {
			return fmt.Sprintf(`"split#"."element#%d"`, i)
		}
		return reference(f, i, f.Arguments[i].Type)
	})
	rows, err := c.run(f, fmt.Sprintf(`SELECT s.a::pg_catalog.text, pg_catalog.concat("n#", ' ', pg_catalog.pg_typeof(s.a)::pg_catalog.oid)
		FROM (SELECT pg_catalog.generate_series(1, %s) AS "n#"%s) "split#", LATERAL (%s) s (a)`,
		"pg_catalog.cardinality("+reference(f, f.Split[0], f.Arguments[f.Split[0]].Type)+")", elements, hash), args)
	hashes := make([]column, n)
	for _, row := range rows {
		var element int
		var oid uint32
		if _, err := fmt.Sscan(string(row[1]), &element, &oid); err != nil {
			return nil, err
		}
		hashes[element-1] = column{oid, append(hashes[element-1].values, row[0])}
	}
	return hashes, err
}

// queryInStatement runs a query as a part of the client's statement. Its writes, such as those of a hash function
// that assigns partitions, are not taken to change any cluster.
func (c *Caller) queryInStatement(sql string, args []Value) (rows [][][]byte, err error) {
	c.session.WithoutHomeWrites(func() { rows, err = c.querier(sql, args) })
	return rows, err
}

const evaluation = "SELECT * FROM shunt.plproxy_evaluate($1, $2, $3, $4)"

func (c *Caller) evaluationArgs(settings [][2]string, sql string, args [][]byte) []Value {
	var names, values [][]byte
	for _, setting := range settings {
		names, values = append(names, []byte(setting[0])), append(values, c.encode(setting[1]))
	}
	array := func(elements [][]byte) Value {
		return Value{Type: pgtype.TextArrayOID, Bytes: joinArray(elements, ',', c.session.Charset())}
	}
	return []Value{array(names), array(values), {Type: pgtype.TextOID, Bytes: c.encode(sql)}, array(args)}
}

// encode returns a name or a text of the catalog's as a parameter, which is in the client's encoding.
func (c *Caller) encode(text string) []byte { return []byte(c.session.Charset().Lossy(text)) }

func requestFor(sql string, args []Value) *backend.Request {
	r := &backend.Request{SQL: []byte(sql)}
	for _, arg := range args {
		r.Types, r.Params = append(r.Types, arg.Type), append(r.Params, backend.Param{Value: arg.Bytes})
	}
	return r
}

// queryAboutCluster runs a query of two text columns with a function's rights and settings. $1 is the array of args.
func (c *Caller) queryAboutCluster(f *plproxy.Function, sql string, args ...[]byte) (rows [][][]byte, err error) {
	if f.Definer != "" {
		return c.asDefiner(f, sql, args)
	}
	err = c.session.Consult(func(conn *pool.Conn) error {
		_, rows, err = conn.Rows(requestFor(evaluation, c.evaluationArgs(f.Settings, sql, args)))
		return err
	})
	return rows, err
}

// asDefiner is queryAboutCluster for a SECURITY DEFINER function. The client's connection cannot become the owner, and must not see
// what the owner does, so it takes one of the router's own. Nothing stays prepared there, where the owner's code could replace it.
func (c *Caller) asDefiner(f *plproxy.Function, sql string, args [][]byte) ([][][]byte, error) {
	s := c.session
	home := s.Home
	own := &Partition{Name: "home", key: groupKey{route: "definer", target: home}}
	own.dial = func(ctx context.Context) (*pgconn.HijackedConn, error) {
		conn, err := pgconn.ConnectConfig(ctx, home)
		if err != nil {
			return nil, err
		}
		return conn.Hijack()
	}
	conn, err := c.directory.acquire(c.ctx, s.Pool, own)
	if err != nil {
		return nil, cmp.Or(context.Cause(c.ctx), err)
	}
	defer conn.Release()
	defer conn.CloseWhenDone(c.ctx)()

	var settings [][2]string
	for _, name := range append([]string{"search_path"}, carried...) {
		if value, ok := s.Settings().Get(name); ok && name != encodingSetting {
			settings = append(settings, [2]string{name, value})
		}
	}
	encoding, _ := s.Settings().Get(encodingSetting)
	conn.Queue("BEGIN")
	conn.Queue(setLocal, []byte(encodingSetting), []byte(encoding))
	owner := Value{Format: wire.Text, Type: pgtype.NameOID, Bytes: c.encode(f.Definer)}
	_, rows, err := conn.Rows(requestFor("SELECT * FROM shunt.plproxy_evaluate_as($5, $1, $2, $3, $4)",
		append(c.evaluationArgs(append(settings, f.Settings...), sql, args), owner)))
	if err = cmp.Or(context.Cause(c.ctx), err); err != nil {
		err = sqlerr.From(err)
	}
	return rows, errors.Join(err, conn.Do(backend.Command("ROLLBACK; DISCARD SEQUENCES; SELECT pg_catalog.pg_advisory_unlock_all()")))
}
