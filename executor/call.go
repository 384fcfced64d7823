package executor

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const signatureQuery = `SELECT pg_catalog.convert_to(pg_catalog.json_build_object(
		'schema', n.nspname, 'name', p.proname, 'types', p.proargtypes::pg_catalog.oid[]::bigint[],
		'variadic', p.provariadic OPERATOR(pg_catalog.<>) 0, 'plain', p.prokind OPERATOR(pg_catalog.=) 'f' AND NOT p.proretset)::pg_catalog.text, 'UTF8')
	FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace
	WHERE p.oid OPERATOR(pg_catalog.=) $1::pg_catalog.oid`

// FunctionCall returns a statement that calls one of home's functions, with its parameters as the arguments.
func (x *Executor) FunctionCall(oid uint32) (*Statement, error) {
	if st := x.functionCalls[oid]; st != nil {
		return st, nil
	}
	var document []byte
	err := x.session.Consult(func(conn *pool.Conn) (err error) {
		document, err = conn.Call(signatureQuery, binary.BigEndian.AppendUint32(nil, oid))
		return err
	})
	if err != nil {
		return nil, err
	}
	if document == nil {
		return nil, sqlerr.New(pgerrcode.UndefinedFunction, fmt.Sprintf("function with OID %d does not exist", oid), "")
	}
	var f struct {
		Schema, Name    string
		Types           []uint32
		Variadic, Plain bool
	}
	if err := json.Unmarshal(document, &f); err != nil {
		return nil, err
	}
	if !f.Plain {
		return nil, sqlerr.Unsupported(fmt.Sprintf("cannot call function %q via fastpath interface", f.Name), "")
	}
	sql := fmt.Appendf(nil, "SELECT %s.%s(", quote.Ident(f.Schema), quote.Ident(f.Name))
	for i := range f.Types {
		if i > 0 {
			sql = append(sql, ", "...)
		}
		if f.Variadic && i == len(f.Types)-1 {
			sql = append(sql, "VARIADIC "...)
		}
		sql = fmt.Appendf(sql, "$%d", i+1)
	}
	st := &Statement{Declared: f.Types, Named: true}
	if err := x.Scan(st, append(sql, ')')); err != nil {
		return nil, err
	}
	if oid < firstUnstableOID { // a user's function may be renamed or dropped
		if x.functionCalls == nil {
			x.functionCalls = map[uint32]*Statement{}
		}
		x.functionCalls[oid] = st
	}
	return st, nil
}
