package executor

import (
	"sync"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// copyAtHome relays a COPY to home.
func (e *execution) copyAtHome(c *compiler.Copy) (Rows, error) {
	if c.Check != "" {
		conn, err := e.session.Conn(mapping.Home)
		if err != nil {
			return nil, err
		}
		conn.Queue(c.Check)
	}
	return e.relayCopy(mapping.Home)
}

// forwardCopy passes the client's data on from a goroutine of its own, since the database may have notices to be read meanwhile.
func (x *Executor) forwardCopy(response wire.Frame, conn *pool.Conn) (wait func()) {
	frames := x.client.CopyIn(response)
	var forwarding sync.WaitGroup
	forwarding.Go(func() {
		for frame := range frames {
			conn.Forward(frame)
		}
	})
	return forwarding.Wait
}

// openPart starts a query that is part of the statement.
func (x *Executor) openPart(part compiler.Part, opts Options) (Rows, error) {
	e := x.newExecution(&Statement{Shape: *part.Shape, Program: part.Program}, opts)
	rows, err := e.run()
	if err != nil {
		e.release()
	}
	return rows, err
}

// mapAtHome runs a query that gives a value for each element of the array $1. All are in the binary format.
func (x *Executor) mapAtHome(sql string, array []byte) (values [][]byte, err error) {
	request := backend.Request{SQL: []byte(sql), Params: []backend.Param{{Format: wire.Binary, Value: array}}, Results: allBinary}
	err = x.session.Consult(func(conn *pool.Conn) error {
		_, rows, err := conn.Rows(&request)
		for _, row := range rows {
			values = append(values, row[0])
		}
		return err
	})
	return values, withoutPosition(err)
}
