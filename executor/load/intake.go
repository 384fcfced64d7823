package load

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// An intake is one database's side of a load.
//
// The session's goroutine writes to it. Another goroutine reads its replies, which could otherwise fill the socket and
// block the database. That one owns count, err and notices until wait returns, and ends when the database's COPY does.
type intake struct {
	db        mapping.Database
	conn      *backend.Conn
	lines     *copydata.LineMap
	lineSpool *spool.Spool // where lines keeps its entries
	pending   wire.Frame   // a CopyData that is being filled
	finished  bool

	reading sync.WaitGroup
	count   int64
	err     error
	notices *spool.Spool
	notify  func(wire.Frame) // where the connection's notices usually go
}

func (in *intake) start(sql []byte, failed *atomic.Bool) error {
	if err := in.conn.Send(&backend.Request{SQL: sql, Simple: true}); err != nil {
		return err
	}
	if response, err := in.conn.Next(); response == nil {
		return err
	}
	in.pending = wire.AppendFrame(nil, wire.CopyData, nil)
	var spoolErr error
	in.notify, in.conn.OnNotice = in.conn.OnNotice, func(frame wire.Frame) {
		if spoolErr == nil {
			_, spoolErr = in.notices.Write(frame)
		}
	}
	in.reading.Go(func() {
		frame, err := in.conn.Next()
		for ; frame != nil; frame, err = in.conn.Next() {
			complete := frame.Fields()
			in.count = wire.TagCount(complete.CString())
		}
		if in.err = cmp.Or(err, spoolErr); in.err != nil {
			failed.Store(true)
		}
	})
	return nil
}

func (in *intake) add(row *copydata.Row) error {
	const frameSize = 64 << 10
	in.pending = append(in.pending, row.Bytes...)
	if len(in.pending) > frameSize {
		in.flush()
	}
	return in.lines.Add(row)
}

func (in *intake) flush() {
	if size := len(in.pending.Body()); size > 0 {
		in.conn.Forward(in.pending.Sealed())
		in.pending = in.pending[:len(in.pending)-size]
	}
}

// finish sends the last rows, and then CopyDone or CopyFail. A database that waits for rows heeds no cancel, so it must be called.
func (in *intake) finish(end wire.Frame) {
	if !in.finished {
		in.flush()
		in.conn.Forward(end)
		in.finished = true
	}
}

func (in *intake) wait() {
	in.reading.Wait()
	in.conn.OnNotice = in.notify
}

func (in *intake) close() {
	in.finish(copyAborted)
	in.wait()
	in.lineSpool.Close()
	in.notices.Close()
}
