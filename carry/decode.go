package carry

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A relation says how a table's changes are logged.
type relation struct {
	*log
	positions []int // of the log's columns in a tuple
}

// readUntil logs the changes that were committed before the message with this mark. now is a recent transaction's id.
func (f *Feed) readUntil(ctx context.Context, mark string, now uint64) error {
	if err := f.startStream(ctx); err != nil {
		return err
	}
	var xid uint64
	for {
		message, err := f.receive(ctx)
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *pglogrepl.BeginMessage:
			xid = now + uint64(int32(m.Xid-uint32(now))) // the stream leaves out the epoch
		case *pglogrepl.RelationMessage:
			err = f.describe(m)
		case *pglogrepl.InsertMessage:
			err = f.relations[m.RelationID].record(ctx, xid, nil, m.Tuple)
		case *pglogrepl.UpdateMessage:
			err = f.relations[m.RelationID].record(ctx, xid, m.OldTuple, m.NewTuple)
		case *pglogrepl.DeleteMessage:
			err = f.relations[m.RelationID].record(ctx, xid, m.OldTuple, nil)
		case *pglogrepl.TruncateMessage:
			err = ErrRedefined("a table was truncated")
		case *pglogrepl.LogicalDecodingMessage:
			if m.Prefix == f.name && string(m.Content) == mark {
				return f.confirm(ctx, m.LSN)
			}
		}
		if err != nil {
			return err
		}
	}
}

// ErrRedefined says that something was done to a table that its copy cannot follow.
func ErrRedefined(what string) error {
	return sqlerr.New(pgerrcode.SerializationFailure, what+" while its rows were being copied", "Nothing has changed. Repeat the call.")
}

func (f *Feed) startStream(ctx context.Context) error {
	if f.streaming {
		return nil
	}
	f.streaming = true
	return f.stream.Do(ctx, func(ctx context.Context) error {
		return pglogrepl.StartReplication(ctx, f.stream.Conn, f.name, 0, pglogrepl.StartReplicationOptions{
			PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names " + quote.Literal(f.name)},
		})
	})
}

// receive returns nil for anything but a logical message, which is valid until the next call.
func (f *Feed) receive(ctx context.Context) (message pglogrepl.Message, err error) {
	err = f.stream.Do(ctx, func(ctx context.Context) error {
		received, err := f.stream.Conn.ReceiveMessage(ctx)
		switch m := received.(type) {
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyData:
			if m.Data[0] != pglogrepl.XLogDataByteID {
				return nil
			}
			data, err := pglogrepl.ParseXLogData(m.Data[1:])
			if err == nil {
				message, err = pglogrepl.Parse(data.WALData)
			}
			return err
		}
		return err
	})
	return message, err
}

// confirm lets the source remove the WAL before a position.
func (f *Feed) confirm(ctx context.Context, position pglogrepl.LSN) error {
	return f.stream.Do(ctx, func(ctx context.Context) error {
		return pglogrepl.SendStandbyStatusUpdate(ctx, f.stream.Conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: position})
	})
}

// describe leaves out a table that has turned out to need no copy.
func (f *Feed) describe(m *pglogrepl.RelationMessage) error {
	l := f.logs[mapping.Name{Schema: m.Namespace, Object: m.RelationName}]
	if l == nil {
		return nil
	}
	r := &relation{log: l}
	for _, name := range l.columns() {
		i := slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name && c.Flags&1 != 0 })
		if i < 0 {
			return ErrRedefined(fmt.Sprintf("the replica identity of %s changed", l.Table))
		}
		r.positions = append(r.positions, i)
	}
	f.relations[m.RelationID] = r
	return nil
}

// record logs a row as it was and as it is. Either may be nil. The new one leaves out a TOASTed value that has not changed.
func (r *relation) record(ctx context.Context, xid uint64, before, after *pglogrepl.TupleData) error {
	if r == nil {
		return nil
	}
	values := make([][]byte, len(r.positions))
	for _, version := range []struct {
		tuple *pglogrepl.TupleData
		sign  int
	}{{before, -1}, {after, 1}} {
		if version.tuple == nil {
			continue
		}
		for n, position := range r.positions {
			if column := version.tuple.Columns[position]; column.DataType != pglogrepl.TupleDataTypeToast {
				values[n] = column.Data
			}
		}
		if err := r.add(ctx, xid, version.sign, values); err != nil {
			return err
		}
	}
	return nil
}
