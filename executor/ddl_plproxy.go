package executor

import (
	"strings"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
)

// defineProxy runs DDL that needs PL/Proxy. If home has the real extension, that is left to do its work.
func (e *execution) defineProxy(action *compiler.Define) (Rows, error) {
	p := action.Proxying
	e.session.OpenBlock()
	return e.define(action.Definition, func() (Rows, error) {
		conn, err := e.connFor(mapping.Home)
		if err != nil {
			return nil, err
		}
		switch extension, err := conn.Call("SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'plproxy'"); {
		case err != nil:
			return nil, err
		case extension != nil:
			return e.textAtHome()
		}
		switch err := conn.Do(backend.Command(p.Call)); {
		case err != nil:
			return nil, err
		case p.Tag != "":
			e.release()
			return tagOnly{[]byte(p.Tag)}, nil
		case p.Body == 0 || e.st.LiteralAfter(p.Body) < 0:
			return e.textAtHome()
		}
		return e.createProxy(conn, e.st.LiteralAfter(p.Body))
	})
}

// createProxy runs CREATE FUNCTION with the body, which is the given literal, wrapped by plproxy.Guard. It then validates the function.
func (e *execution) createProxy(conn *pool.Conn, literal int) (Rows, error) {
	_, body, err := conn.Rows(&backend.Request{SQL: append([]byte("SELECT "), e.st.Source(literal)...)})
	if err != nil {
		return nil, withoutPosition(err)
	}
	guarded, tag := plproxy.Guard(string(e.session.Charset().Decode(body[0][0]))), "$function$"
	for strings.Contains(guarded, tag) {
		tag = tag[:len(tag)-1] + "_$"
	}
	create := &backend.Request{SQL: e.st.Replaced(literal, " "+tag+guarded+tag+" "), Simple: true}
	rows, err := discardRows(e.runOn(mapping.Home, create, routerText))
	if err != nil {
		return nil, err
	}
	document, err := conn.Call("SELECT shunt.plproxy_definition(pg_catalog.current_setting('shunt_plproxy.created')::pg_catalog.oid)")
	if err == nil {
		_, err = plproxy.Read(document)
	}
	return rows, err
}
