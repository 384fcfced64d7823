package executor

import (
	"sync"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// copyAtHome relays a COPY. It takes no parameters, and only as a simple query does it end with exactly one ReadyForQuery.
func (e *execution) copyAtHome(c *compiler.Copy) (Rows, error) {
	if c.Check != "" {
		conn, err := e.session.Conn(mapping.Home)
		if err != nil {
			return nil, err
		}
		conn.Queue(c.Check)
	}
	return e.verbatim(mapping.Home, true)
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

// encodings holds PostgreSQL's names for those that a COPY involves.
type encodings struct{ file, client, server string }

// encodingsOn returns those of a connection. named is the statement's ENCODING, if it has one.
func encodingsOn(conn *pool.Conn, named string) encodings {
	client := conn.Reported()["client_encoding"]
	if named == "" {
		named = client
	}
	return encodings{named, client, conn.Reported()["server_encoding"]}
}

// converted reports whether the file's text is stored as other bytes.
func (e encodings) converted() bool {
	return e.file != e.server && e.file != "SQL_ASCII" && e.server != "SQL_ASCII"
}

func countNonASCII(text []byte) (n int) {
	for _, c := range text {
		n += int(c >> 7)
	}
	return n
}

// A valueList collects a few values for an array parameter.
type valueList struct {
	length   int
	elements []byte
}

func (l *valueList) add(value []byte) {
	l.length, l.elements = l.length+1, wire.AppendValue(l.elements, value)
}
func (l *valueList) reset() { l.length, l.elements = 0, l.elements[:0] }

// mapAtHome runs a query that gives a value for each element of $1, which is the list as an array of a type.
func (x *Executor) mapAtHome(sql string, element uint32, list *valueList) (values [][]byte, err error) {
	param := backend.Param{Format: wire.Binary, Value: append(arrayHeader(element, list.length), list.elements...)}
	err = x.session.Consult(func(conn *pool.Conn) error {
		_, rows, err := conn.Rows(&backend.Request{SQL: []byte(sql), Params: []backend.Param{param}, Results: allBinary})
		for _, row := range rows {
			values = append(values, row[0])
		}
		return err
	})
	return values, withoutPosition(err)
}
