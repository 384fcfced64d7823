package executor

import (
	"iter"
	"slices"
	"strconv"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/executor/load"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/wire"
)

// copyIn runs COPY FROM. If one database can take the client's text and data as they are, they are relayed.
func (e *execution) copyIn(c *compiler.CopyIn) (Rows, error) {
	s := e.session
	if db := c.Databases.Nth(0); c.Verbatim && (!c.Clock || s.OwnsClock(db)) {
		conn, err := s.Conn(db)
		if err != nil {
			return nil, err
		}
		if copydata.LooseMarker(conn.MajorVersion()) == copydata.LooseMarker(s.HomeVersion()) { // it finds the file's end where home would
			return e.relayCopy(db)
		}
	}
	s.OpenBlock()
	if err := e.enlistForLoad(c); err != nil {
		return nil, err
	}
	statement := []byte(c.SQL)
	if c.Where != nil {
		statement = c.Where.Append(statement, e)
	}
	count, err := load.Run(load.Job{CopyIn: c, Host: loadHost{e.Executor}, Statement: statement, HomeVersion: s.HomeVersion()})
	if err != nil {
		return nil, withoutPosition(err)
	}
	return tagOnly{countTag("COPY", count)}, nil
}

// enlistForLoad brings all the databases that a load needs into the transaction, while their connections are still free.
func (e *execution) enlistForLoad(c *compiler.CopyIn) (err error) {
	if c.Lock != nil {
		if err := e.lockCopies(*c.Lock); err != nil {
			return err
		}
	}
	if err := e.align(c.Databases); err != nil {
		return err
	}
	for db := range c.Databases.All() {
		if _, err := e.connFor(db); err != nil {
			return err
		}
	}
	if c.Clock {
		if e.clock, err = e.session.Clock(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(c.Defaults, func(d compiler.CopyDefault) bool { return d.Volatile }) {
		_, err = e.session.Conn(mapping.Home)
	}
	return err
}

// loadHost is the load.Host of a session.
type loadHost struct{ x *Executor }

func (h loadHost) Conn(db mapping.Database) *backend.Conn { return h.x.session.Held(db).Conn }
func (h loadHost) Receive(response wire.Frame) iter.Seq[wire.Frame] {
	return h.x.client.CopyIn(response)
}
func (h loadHost) Canceled() error { return h.x.session.Canceled() }

func (h loadHost) MapAtHome(sql string, array []byte) ([][]byte, error) {
	return h.x.mapAtHome(sql, array)
}

func (h loadHost) NextRoundRobin(targets mapping.Set) mapping.Database {
	return h.x.engine.nextRoundRobin(targets)
}

func (h loadHost) ErrCopiesDiffer(table mapping.Name, a, b mapping.Database, onA, onB int64) error {
	return h.x.errCopiesDiffer(table, a, b, onA, onB)
}

func (h loadHost) Evaluate(values compiler.Part, count int, take func([]byte) error) error {
	rows, err := h.x.openPart(values, Options{Params: []backend.Param{{Value: []byte(strconv.Itoa(count))}}, Results: allBinary})
	if err != nil {
		return withoutPosition(err)
	}
	defer rows.Close()
	var fields [][]byte
	for {
		row, err := rows.Next()
		if row == nil {
			return withoutPosition(err)
		}
		fields = row.Values(fields[:0])
		if err := take(fields[0]); err != nil {
			return err
		}
	}
}
