package executor

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// timeTypes holds the built-in types that read words such as "now".
var timeTypes = map[uint32]bool{
	pgtype.DateOID: true, pgtype.DateArrayOID: true,
	pgtype.TimeOID: true, pgtype.TimeArrayOID: true, pgtype.TimetzOID: true, pgtype.TimetzArrayOID: true,
	pgtype.TimestampOID: true, pgtype.TimestampArrayOID: true, pgtype.TimestamptzOID: true, pgtype.TimestamptzArrayOID: true,
	pgtype.DaterangeOID: true, pgtype.TsrangeOID: true, pgtype.TstzrangeOID: true,
	pgtype.DatemultirangeOID: true, pgtype.TsmultirangeOID: true, pgtype.TstzmultirangeOID: true,
}

// mayHoldTimes reports whether a type is one of those, or a user's that may be made of them.
func mayHoldTimes(oid uint32) bool { return timeTypes[oid] || oid >= firstUnstableOID }

// resolveClockParams replaces parameters such as "now" by what they mean in this transaction.
// Each database would otherwise read them by its own clock.
func (e *execution) resolveClockParams() error {
	types := e.query.Script.Params
	for i := range min(len(e.Params), len(types)) {
		param, oid := e.Params[i], types[i]
		if param.Format != wire.Text || !mayHoldTimes(oid) || !parser.MentionsClock(param.Value) {
			continue
		}
		value, err := e.readTime(oid, param)
		if err != nil {
			return err
		}
		e.Params = slices.Clone(e.Params) // they are the caller's, who may try the statement again
		e.Params[i].Value = value
	}
	return nil
}

// baseTypeQuery gives the type beneath any domains, or NULL if that is a user's array, composite or range type.
const baseTypeQuery = `SELECT b.type FROM shunt.base_type($1, -1) b JOIN pg_catalog.pg_type t ON t.oid = b.type
	WHERE t.oid < 16384 OR t.typcategory NOT IN ('A', 'C', 'R')`

// readTime has the database that keeps the transaction's clock read a value, if its type is a time or a domain over one.
// Home reads a value of a user's type that has parts, since only it is sure to know the type.
func (e *execution) readTime(oid uint32, param backend.Param) ([]byte, error) {
	s := e.session
	reader := s.ClockKeeper()
	if !timeTypes[oid] {
		var base []byte
		err := s.Consult(func(conn *pool.Conn) (err error) {
			base, err = conn.Call(baseTypeQuery, backend.OID(oid))
			return err
		})
		if err != nil {
			return nil, err
		}
		if base == nil {
			reader = mapping.Home
		} else if oid = binary.BigEndian.Uint32(base); !timeTypes[oid] {
			return param.Value, nil
		}
	}
	s.OpenBlock() // so that the clock stands still for the rest of the statement
	if err := s.TakeSnapshots(); err != nil {
		return nil, err
	}
	conn, err := s.Conn(reader)
	if err != nil {
		return nil, err
	}
	request := backend.Request{SQL: []byte("SELECT shunt.exact_text($1)"), Types: []uint32{oid}, Params: []backend.Param{param}}
	_, rows, err := conn.Rows(&request)
	if err != nil {
		return nil, err
	}
	return rows[0][0], nil
}
