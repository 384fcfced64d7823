package remote

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// An exchange runs the shares of one call. If there are several, they run at once and only read the Caller.
type exchange struct {
	*Caller
	function    *plproxy.Function
	cluster     *cluster
	passthrough *Passthrough
}

func (x *exchange) runAll(shares []share) {
	ctx := x.ctx
	if timeout := x.cluster.queryTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errQueryTimeout)
		defer cancel()
	}
	if len(shares) == 1 {
		if !x.runShared(ctx, &shares[0]) {
			x.run(ctx, &shares[0])
		}
		return
	}
	var all sync.WaitGroup
	for i := range shares {
		all.Go(func() { x.run(ctx, &shares[i]) })
	}
	all.Wait()
}

func (x *exchange) run(ctx context.Context, s *share) {
	for again := true; again; {
		conn, err := x.connect(ctx, s.Partition)
		if err != nil {
			s.err = x.errConnect(s.Partition, cmp.Or(context.Cause(ctx), err))
			return
		}
		stop := conn.CloseWhenDone(ctx)
		err = x.query(conn, s)
		stop()
		again = err != nil && sqlerr.From(err).Routine == "RevalidateCachedQuery" && backend.StageOf(err) == backend.Binding
		if again {
			conn.Discard() // the columns have changed since it prepared the query
		} else if err != nil {
			s.committed = s.committed || conn.Broken() != nil
			s.err = x.errQuery(s.Partition, cmp.Or(context.Cause(ctx), err), conn)
		}
		conn.Release()
	}
}

// connect returns a connection that is younger than the cluster allows.
func (x *exchange) connect(ctx context.Context, p *Partition) (*pool.Conn, error) {
	if timeout := x.cluster.connectTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		conn, err := x.directory.acquire(ctx, x.session.Pool, p)
		if err != nil || x.cluster.lifetime == 0 || conn.State.Settings == nil || time.Since(conn.Opened) < x.cluster.lifetime {
			p.last = conn
			return conn, err
		}
		conn.Retire()
	}
}

// textServes reports whether the client wants the very text that home could read if the rows did not pass through.
func (c *Caller) textServes(passthrough *Passthrough) bool {
	return !slices.Contains(passthrough.Formats, wire.Binary) && c.session.Settings().PrintsExactly()
}

// printExactly has a query run under the session's settings, and then changes them before its first row is printed.
const printExactly = `WITH "rows#" AS MATERIALIZED (%s) SELECT "rows#".* FROM "rows#", (
	SELECT pg_catalog.set_config('datestyle', 'ISO', true), pg_catalog.set_config('extra_float_digits', '3', true)
	FROM (SELECT pg_catalog.count(*) FROM "rows#") counted) exactly`

// describesFirst reports whether the format to ask for depends on the types of the partition's columns.
func (x *exchange) describesFirst() bool {
	return x.passthrough != nil && x.function.Select != nil && !x.textServes(x.passthrough)
}

// request returns a share's request: for the client's formats if its rows pass through, and otherwise for exact text.
func (x *exchange) request(s *share, passes bool) backend.Request {
	f := x.function
	r := backend.Request{
		SQL: []byte(f.Remote), Plan: backend.PlanKey{Generation: math.MaxUint64, Reading: x.session.Settings().Reading},
		Types: make([]uint32, len(s.args)), Params: make([]backend.Param, len(s.args)),
	}
	for i, arg := range s.args {
		r.Types[i], r.Params[i] = arg.Type, backend.Param{Format: arg.Format, Value: arg.Bytes}
		if !f.Arguments[i].BuiltIn() {
			r.Types[i] = pgtype.TextOID // the query casts it
		}
	}
	switch {
	case !passes && !x.session.Settings().PrintsExactly():
		r.SQL = fmt.Appendf(nil, printExactly, f.Remote)
	case passes && slices.Contains(x.passthrough.Formats, wire.Binary):
		r.Results = make(wire.Formats, len(f.Outputs))
		for i, column := range x.passthrough.Outputs {
			if x.describesFirst() {
				column = s.positions[column]
			}
			r.Results[column] = x.passthrough.Formats.Of(i)
		}
	}
	return r
}

func (x *exchange) query(conn *pool.Conn, s *share) error {
	if !x.session.Charset().Has(x.function.Remote) {
		return charset.ErrUntranslatable
	}
	if err := x.claim(conn, x.session.ID()); err != nil {
		return err
	}
	passes := x.passthrough != nil
	if x.describesFirst() {
		r := x.request(s, false)
		x.applySettings(conn, s.Partition)
		described, err := conn.Describe(x.recode(conn, []byte(x.function.Remote)), r.Types)
		if err != nil {
			return err
		}
		passes = s.match(x.function, x.decodeNames(described.Columns))
	}
	r := x.request(s, passes)
	r.SQL, conn.OnNotice = x.recode(conn, r.SQL), x.noticesTo(s)
	x.applySettings(conn, s.Partition)
	if err := conn.Send(&r); err != nil {
		return err
	}
	for {
		frame, err := conn.Next()
		if frame == nil {
			s.committed = err == nil
			return err
		}
		if err := x.addFrame(s, frame, passes); err != nil {
			conn.Discard()
			return err
		}
	}
}

// recode returns what a connection will send as SQL in the client's encoding.
// The connection encodes by the one that it last heard of, and applySettings changes that without its knowing.
func (x *exchange) recode(conn *pool.Conn, sql []byte) []byte {
	if charset.ASCII(sql) {
		return sql
	}
	own := charset.For(conn.Reported()[encodingSetting], conn.Reported()["server_encoding"])
	return own.Decode([]byte(x.session.Charset().Lossy(string(sql))))
}

// decodeNames puts the names of a partition's columns in UTF-8.
func (x *exchange) decodeNames(columns []wire.Column) []wire.Column {
	if cs := x.session.Charset(); cs != nil {
		for i, column := range columns {
			columns[i].Name = string(cs.Decode([]byte(column.Name)))
		}
	}
	return columns
}

func (x *exchange) noticesTo(s *share) func(wire.Frame) {
	return func(frame wire.Frame) {
		if frame.Type() == wire.NoticeResponse && len(s.notices) < maxNotices {
			s.notices = append(s.notices, x.remoteReport(s.Partition, frame.Report()))
		}
	}
}

// addFrame adds a frame of the reply to a share's result.
func (x *exchange) addFrame(s *share, frame wire.Frame, passes bool) error {
	switch frame.Type() {
	case wire.NoticeResponse:
		x.noticesTo(s)(frame)
	case wire.NoData:
		s.err = x.function.Errorf("Give it a query that returns rows.", "its query has no result")
	case wire.RowDescription:
		s.passesThrough = s.match(x.function, x.decodeNames(frame.Columns())) && passes
		if passes && !s.passesThrough && !x.textServes(x.passthrough) {
			s.mismatch = "the columns of its query changed during the call"
		}
	case wire.DataRow:
		if s.size > x.maxResult {
			return errTooLarge(x.function)
		}
		return s.add(frame, x.budget)
	}
	return nil
}

// maxNotices bounds those that are passed on from one partition for one call.
const maxNotices = 10000
