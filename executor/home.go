package executor

import (
	"encoding/json"
	"strings"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/catalog"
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
	question, _ := json.Marshal(names) // strings cannot fail
	var answer []byte
	err = h.session.Consult(func(conn *pool.Conn) error {
		d, answer, err = conn.DescribeAndCall(sql, types, "SELECT shunt.stamps($1, pg_catalog.current_schemas(true))", question)
		return err
	})
	return d, strings.Split(string(answer), "\n"), err
}

func (h homeCatalog) LookUp(keys []catalog.Key) (entries []catalog.Entry, err error) {
	question, _ := json.Marshal(keys) // strings cannot fail
	err = h.session.Consult(func(conn *pool.Conn) error {
		answer, err := conn.Call("SELECT shunt.look_up($1, pg_catalog.current_schemas(true))", question)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer, &entries)
	})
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
