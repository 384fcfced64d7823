package executor

import (
	"strings"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/wire"
)

// homeCatalog answers the compiler's questions on the session's own connection.
type homeCatalog struct{ session *session.Session }

func (h homeCatalog) Describe(sql []byte, types []uint32) (d wire.Description, err error) {
	err = h.session.Consult(func(conn *pool.Conn) error {
		d, err = conn.Describe(sql, types)
		return err
	})
	return d, err
}

func (h homeCatalog) Examine(sql []byte, types []uint32, names []catalog.Key) (d wire.Description, stamps []string, err error) {
	if len(names) == 0 {
		d, err = h.Describe(sql, types)
		return d, nil, err
	}
	var answer []byte
	err = h.session.Consult(func(conn *pool.Conn) error {
		d, answer, err = conn.DescribeAndCall(sql, types, "SELECT shunt.stamps($1, pg_catalog.current_schemas(true))", backend.JSON(names))
		return err
	})
	return d, strings.Split(string(answer), "\n"), err
}

func (h homeCatalog) LookUp(keys []catalog.Key) (entries []catalog.Entry, err error) {
	entries, err = session.Ask[[]catalog.Entry](h.session, "SELECT shunt.look_up($1, pg_catalog.current_schemas(true))", backend.JSON(keys))
	for _, entry := range entries {
		for i := range entry.Overloads {
			entry.Overloads[i].Seeded = h.session.Seeded() && entry.Overloads[i].UsesSeed()
		}
	}
	return entries, err
}

// Probe lifts the twins' guards for one unnamed statement, whose plan is never kept.
func (h homeCatalog) Probe(sql []byte, types []uint32) (row [][]byte, err error) {
	err = h.session.Consult(func(conn *pool.Conn) error {
		liftGuards(conn)
		_, rows, err := conn.Rows(&backend.Request{SQL: sql, Types: types, Params: make([]backend.Param, len(types)), Results: allBinary})
		if err == nil {
			row = rows[0]
		}
		return err
	})
	return row, err
}

var allBinary = wire.Formats{wire.Binary}

// liftGuards lets the next request, which must be unnamed so that its plan is not kept, past the twins' guards.
func liftGuards(conn *pool.Conn) {
	conn.Queue("SELECT pg_catalog.set_config('" + mapping.GuardSetting + "', 'on', true)")
}
