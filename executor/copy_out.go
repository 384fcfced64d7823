package executor

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/wire"
)

// conversionBatch is how many bytes of lines home converts to another encoding at a time.
const conversionBatch = 48 << 10

// copyOutRows gives a query's rows as the messages of COPY TO: one for each row, as PostgreSQL sends them.
type copyOutRows struct {
	executor *Executor
	*compiler.CopyOut
	rows   Rows
	format *copydata.Format
	// conversion, if set, is the query by which home puts lines in the file's encoding.
	conversion string
	lines      wire.Array

	// queue holds whole messages, of which those before sent have been given.
	queue  []byte
	sent   int
	line   []byte
	values [][]byte
	count  int64
	ended  bool
}

func (e *execution) copyOut(c *compiler.CopyOut) (Rows, error) {
	u := &copyOutRows{executor: e.Executor, CopyOut: c}
	if err := e.session.Consult(u.sample); err != nil {
		return nil, withoutPosition(err)
	}
	var opts Options
	if c.Format.Kind == copydata.Binary {
		opts.Results, u.line = allBinary, []byte(copydata.BinaryHeader)
	}
	if u.conversion != "" { // home may be giving the rows, and is free only between pages
		e.session.OpenBlock()
		opts.Page = maxPage
	}
	var err error
	if u.rows, err = e.openPart(c.Rows, opts); err != nil {
		return nil, err
	}
	return u, nil
}

// sample has home check the statement, and takes from it the messages that come before the rows.
func (u *copyOutRows) sample(conn *pool.Conn) error {
	liftGuards(conn) // under row security, COPY runs as a query, which the twin would refuse
	if err := conn.Send(&backend.Request{SQL: u.Sample, Simple: true}); err != nil {
		return err
	}
	for header := u.Format.Header; ; {
		frame, err := conn.Next()
		switch {
		case frame == nil:
			u.chooseEncoding(copydata.EncodingsOf(conn.Reported(), u.Encoding))
			return err
		case frame.Type() == wire.CopyOutResponse, frame.Type() == wire.CopyData && header:
			u.queue = append(u.queue, frame...)
			header = header && frame.Type() != wire.CopyData
		}
	}
}

func (u *copyOutRows) chooseEncoding(e copydata.Encodings) {
	u.format = u.Format.In(e.Client)
	if e.File != e.Client && u.Format.Kind != copydata.Binary {
		u.conversion = fmt.Sprintf(
			"SELECT pg_catalog.convert_to(pg_catalog.convert_from(line, %s), %s) FROM pg_catalog.unnest($1::pg_catalog.bytea[]) line",
			quote.Literal(e.Client), quote.Literal(e.File))
	}
}

func (u *copyOutRows) Next() (wire.Frame, error) {
	for u.sent == len(u.queue) {
		if u.ended {
			return nil, nil
		}
		u.queue, u.sent = u.queue[:0], 0
		if err := u.advance(); err != nil {
			return nil, err
		}
	}
	frame, _ := wire.CutFrame(u.queue[u.sent:])
	u.sent += len(frame)
	return frame, nil
}

// advance takes one of the query's rows.
func (u *copyOutRows) advance() error {
	row, err := u.rows.Next()
	switch {
	case err != nil:
		return err
	case row == nil:
		return u.end()
	case u.format.Kind == copydata.Binary: // the header goes with the first row
		u.line = append(u.line, row.Body()...)
	default:
		u.values = row.Values(u.values[:0])
		u.line = u.format.AppendLine(u.line, u.values, u.ForceQuote)
	}
	line := u.line
	u.line = line[:0]
	u.count++
	if u.conversion == "" {
		u.queue = wire.AppendFrame(u.queue, wire.CopyData, line)
		return nil
	}
	u.lines.Add(line)
	if u.lines.Size() < conversionBatch {
		return nil
	}
	return u.convert()
}

func (u *copyOutRows) convert() error {
	if u.lines.Len() == 0 {
		return nil
	}
	lines, err := u.executor.mapAtHome(u.conversion, u.lines.Bytes(pgtype.ByteaOID))
	for _, line := range lines {
		u.queue = wire.AppendFrame(u.queue, wire.CopyData, line)
	}
	u.lines.Reset()
	return err
}

func (u *copyOutRows) end() error {
	err := u.convert()
	if u.format.Kind == copydata.Binary {
		u.queue = wire.AppendFrame(u.queue, wire.CopyData, append(u.line, copydata.BinaryTrailer...))
	}
	u.queue = wire.AppendFrame(u.queue, wire.CopyDone, nil)
	u.ended = true
	return err
}

func (u *copyOutRows) Columns() []wire.Column { return nil }
func (u *copyOutRows) Tag() []byte            { return countTag("COPY", u.count) }
func (u *copyOutRows) Close()                 { u.rows.Close() }
