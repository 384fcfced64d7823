package carry

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// A Feed keeps flows up to date while their source is being written.
//
// Logical decoding tells it which rows have changed, and it copies those again as one snapshot of the source shows
// them. So after each round the destinations have exactly that snapshot's rows, and no constraint sees a mixture.
//
// Its slot is temporary, and ends with Close or with the router. Its publication outlasts both.
type Feed struct {
	name string // of the slot and of the publication
	// Reader is in a transaction whose snapshot shows the rows that the destinations have, or are to be given by Copy.
	Reader *link.Link
	marker *link.Link // commits the messages that end the rounds
	stream *link.Link

	logs      map[mapping.Name]*log
	relations map[uint32]*relation
	streaming bool
	rounds    int
}

// A Dialer opens a connection to the source, if asked to in the replication protocol.
type Dialer func(ctx context.Context, replication bool) (*link.Link, error)

// Open begins to record the changes of some tables. It waits for every transaction that has written on the source's
// server to end, so none of the caller's may be open there. The caller must Close the feed, even if Open fails.
func Open(ctx context.Context, name string, tables []mapping.Name, dial Dialer) (f *Feed, err error) {
	f = &Feed{name: name, logs: map[mapping.Name]*log{}, relations: map[uint32]*relation{}}
	if f.Reader, err = dial(ctx, false); err != nil {
		return f, err
	}
	if f.marker, err = dial(ctx, false); err != nil {
		return f, err
	}
	if f.stream, err = dial(ctx, true); err != nil {
		return f, err
	}
	list := make([]string, len(tables))
	for i, table := range tables {
		list[i] = "ONLY " + quote.Ident(table.Schema, table.Object)
	}
	publish := fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE %s", quote.Ident(name), strings.Join(list, ", "))
	if version := f.marker.Conn.ParameterStatus("server_version"); version >= "18" {
		publish += " WITH (publish_generated_columns = stored)" // or a table whose identity has one could not be updated
	}
	if err := f.marker.Script(ctx, "SET synchronous_commit = local;"+publish); err != nil {
		return f, err
	}
	// The stream is read only between other steps, which may take long.
	err = f.stream.Script(ctx, "SET wal_sender_timeout = 0; SELECT set_config('client_encoding', getdatabaseencoding(), false)")
	if err != nil {
		return f, err
	}
	var slot pglogrepl.CreateReplicationSlotResult
	err = f.stream.Do(ctx, func(ctx context.Context) (err error) {
		slot, err = pglogrepl.CreateReplicationSlot(ctx, f.stream.Conn, name, "pgoutput",
			pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
		return err
	})
	if err != nil {
		return f, err
	}
	return f, f.Reader.Script(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT "+quote.Literal(slot.SnapshotName))
}

// Close drops the slot.
func (f *Feed) Close() {
	for _, l := range []*link.Link{f.stream, f.marker, f.Reader} {
		if l != nil {
			l.Close()
		}
	}
}

// Follow has the rounds cover a flow of one of the feed's tables. key is what shunt.row_key gives for it.
// holder is the connection to the source that will lock the writers out for Finish.
func (f *Feed) Follow(ctx context.Context, flow *Flow, key []KeyColumn, holder *link.Link) error {
	l := &log{Flow: flow, key: key, name: "pg_temp." + quote.Ident(fmt.Sprintf("%s_%d", f.name, len(f.logs)))}
	f.logs[flow.Table] = l
	return l.create(ctx, f.Reader, holder)
}

// CatchUp brings the destinations and Reader to the source's present state.
func (f *Feed) CatchUp(ctx context.Context) error {
	if err := f.Reader.Script(ctx, "COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return err
	}
	return f.round(ctx, f.Reader)
}

// Rest ends Reader's transaction, whose locks would keep the holder from taking its own.
func (f *Feed) Rest(ctx context.Context) error { return f.Reader.Script(ctx, "COMMIT; BEGIN") }

// Finish is the last CatchUp, for when the holder has locked the source's writers out.
func (f *Feed) Finish(ctx context.Context, holder *link.Link) error { return f.round(ctx, holder) }

// round applies the changes of the transactions that source's snapshot shows. Those have all committed before
// a message that is sent after the snapshot was taken. Any others that precede the message stay in the logs.
func (f *Feed) round(ctx context.Context, source *link.Link) error {
	seen, err := link.Value[string](ctx, source, "SELECT to_jsonb(pg_current_snapshot())")
	if err != nil {
		return err
	}
	f.rounds++
	mark := fmt.Sprint(f.rounds)
	now, err := link.Value[uint64](ctx, f.marker, "SELECT pg_current_xact_id(), pg_logical_emit_message(true, $1, $2::text)", f.name, mark)
	if err != nil {
		return err
	}
	if err := f.readUntil(ctx, mark, now); err != nil {
		return err
	}
	for _, l := range f.logs {
		if err := l.apply(ctx, source, seen); err != nil {
			return err
		}
	}
	return nil
}
