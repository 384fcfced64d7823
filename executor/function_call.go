package executor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const signatureQuery = `
	SELECT pg_catalog.convert_to(pg_catalog.json_build_object(
		'schema', n.nspname, 'name', p.proname, 'types', p.proargtypes::pg_catalog.oid[]::bigint[],
		'variadic', p.provariadic OPERATOR(pg_catalog.<>) 0,
		'plain', p.prokind OPERATOR(pg_catalog.=) 'f' AND NOT p.proretset)::pg_catalog.text, 'UTF8')
	FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace
	WHERE p.oid OPERATOR(pg_catalog.=) $1::pg_catalog.oid`

type signature struct {
	Schema, Name    string
	Types           []uint32
	Variadic, Plain bool
}

func (f *signature) callSQL() []byte {
	arguments := make([]string, len(f.Types))
	for i := range arguments {
		arguments[i] = "$" + strconv.Itoa(i+1)
	}
	if f.Variadic {
		arguments[len(arguments)-1] = "VARIADIC " + arguments[len(arguments)-1]
	}
	return fmt.Appendf(nil, "SELECT %s(%s)", quote.Ident(f.Schema, f.Name), strings.Join(arguments, ", "))
}

// FunctionCall returns a statement that calls one of home's functions, with its parameters as the arguments.
func (x *Executor) FunctionCall(oid uint32) (*Statement, error) {
	if st := x.functionCalls[oid]; st != nil {
		return st, nil
	}
	f, err := session.Ask[*signature](x.session, signatureQuery, backend.OID(oid))
	switch {
	case err != nil:
		return nil, err
	case f == nil:
		return nil, sqlerr.New(pgerrcode.UndefinedFunction, fmt.Sprintf("function with OID %d does not exist", oid), "")
	case !f.Plain:
		return nil, sqlerr.Unsupported(fmt.Sprintf("cannot call function %q via fastpath interface", f.Name), "")
	}
	st := &Statement{Declared: f.Types, Named: true}
	if err := x.Scan(st, f.callSQL()); err != nil {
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
