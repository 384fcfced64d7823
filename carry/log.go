package carry

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/quote"
)

// A KeyColumn is a part of what tells a table's rows apart.
type KeyColumn struct {
	Column string
	Equals string // the operator by which its index compares
}

// A log holds the changes of a flow's table that have yet to be applied. It is a temporary table on each connection
// that needs it, so that a change of any size takes no memory here. An entry has the transaction, the sign -1 for
// a row as it was or 1 for a row as it is, and the row's key. Where there is no key it has the whole row.
type log struct {
	*Flow
	key    []KeyColumn
	name   string
	places []*link.Link // the connections that have the table

	unsent  []byte
	written bool // it has ever had an entry
}

func (l *log) columns() []string {
	if len(l.key) == 0 {
		return l.Columns
	}
	names := make([]string, len(l.key))
	for i, k := range l.key {
		names[i] = k.Column
	}
	return names
}

func (l *log) create(ctx context.Context, reader, holder *link.Link) error {
	for _, to := range l.To {
		l.places = append(l.places, to.Link)
	}
	if len(l.key) > 0 {
		l.places = append(l.places, reader, holder)
	}
	return l.everywhere(ctx, func(ctx context.Context, in *link.Link) error {
		ending := "DROP"
		if in == reader { // it commits after each round
			ending = "PRESERVE ROWS"
		}
		return in.Script(ctx, fmt.Sprintf(
			"CREATE TEMP TABLE %s ON COMMIT %s AS SELECT NULL::xid8 AS pgshunt_xid, 0 AS pgshunt_sign, %s FROM ONLY %s WITH NO DATA",
			l.name, ending, strings.Join(quoted(l.columns()), ", "), l.table()))
	})
}

func (l *log) everywhere(ctx context.Context, do func(context.Context, *link.Link) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, in := range l.places {
		group.Go(func() error { return do(ctx, in) })
	}
	return group.Wait()
}

var textFormat = copydata.NewFormat(copydata.Text)

func (l *log) add(ctx context.Context, xid uint64, sign int, values [][]byte) error {
	l.unsent = textFormat.AppendLine(fmt.Appendf(l.unsent, "%d\t%d\t", xid, sign), values, nil)
	l.written = true
	if len(l.unsent) < 4*bufferSize {
		return nil
	}
	return l.flush(ctx)
}

func (l *log) flush(ctx context.Context) error {
	entries := l.unsent
	l.unsent = l.unsent[:0]
	return l.everywhere(ctx, func(ctx context.Context, in *link.Link) error {
		return in.CopyFrom(ctx, copyInSQL(in, l.name, nil, false), bytes.NewReader(entries))
	})
}

// apply carries out, and then forgets, the changes that a snapshot shows. source reads by that snapshot.
func (l *log) apply(ctx context.Context, source *link.Link, snapshot string) error {
	if !l.written {
		return nil
	}
	if err := l.flush(ctx); err != nil {
		return err
	}
	entries := fmt.Sprintf("(SELECT * FROM %s WHERE pg_visible_in_snapshot(pgshunt_xid, %s)) entry", l.name, quote.Literal(snapshot))
	replace := l.recopy
	if len(l.key) == 0 {
		replace = l.replay
	}
	if err := replace(ctx, source, entries); err != nil {
		return err
	}
	return l.everywhere(ctx, func(ctx context.Context, in *link.Link) error {
		return in.Exec(ctx, "SELECT shunt.trim_log($1, $2)", l.name, snapshot)
	})
}

// recopy replaces the rows whose keys the entries have. OFFSET has each key looked up in its index, whatever the statistics say.
func (l *log) recopy(ctx context.Context, source *link.Link, entries string) error {
	matches := make([]string, len(l.key))
	for i, k := range l.key {
		matches[i] = fmt.Sprintf("found.%[1]s %[2]s entry.%[1]s", quote.Ident(k.Column), k.Equals)
	}
	changed := fmt.Sprintf("ctid = ANY (ARRAY(SELECT hit.ctid FROM %s, LATERAL (SELECT ctid FROM ONLY %s found WHERE %s OFFSET 0) hit))",
		entries, l.table(), strings.Join(matches, " AND "))
	for _, to := range l.To {
		if err := to.Script(ctx, fmt.Sprintf("DELETE FROM ONLY %s WHERE %s", l.table(), changed)); err != nil {
			return err
		}
	}
	return l.pipe(ctx, source, changed, false)
}

// replaySQL deletes or inserts each distinct row as often as its entries' signs add up to. Only deleting scans the table.
const replaySQL = `
	WITH surplus AS (SELECT %[4]s AS pgshunt_image, -sum(pgshunt_sign) AS pgshunt_count FROM %[3]s WHERE %[5]s
	                 GROUP BY 1 HAVING sum(pgshunt_sign) < 0)
	DELETE FROM ONLY %[1]s WHERE EXISTS (TABLE surplus) AND ctid = ANY (ARRAY(
		SELECT pgshunt_place FROM (
			SELECT pgshunt_place, pgshunt_count, row_number() OVER (PARTITION BY pgshunt_image) AS nth
			FROM (SELECT ctid AS pgshunt_place, %[4]s AS pgshunt_image FROM ONLY %[1]s WHERE %[6]s) own JOIN surplus USING (pgshunt_image)) alike
		WHERE nth <= pgshunt_count));
	INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE
	SELECT %[2]s FROM (SELECT *, row_number() OVER alike AS pgshunt_nth, sum(pgshunt_sign) OVER alike AS pgshunt_count
	                   FROM %[3]s WHERE %[5]s WINDOW alike AS (PARTITION BY %[4]s)) counted
	WHERE pgshunt_nth <= pgshunt_count`

// replay applies entries that are whole rows.
func (l *log) replay(ctx context.Context, _ *link.Link, entries string) error {
	columns := strings.Join(quoted(l.Columns), ", ")
	for _, to := range l.To {
		belongs := "true"
		if l.Place != "" {
			belongs = fmt.Sprintf("%s = %d", l.Place, to.Number)
		}
		image := fmt.Sprintf(`ROW(%s)::text COLLATE "C"`, columns)
		if err := to.Script(ctx, fmt.Sprintf(replaySQL, l.table(), columns, entries, image, belongs, to.own())); err != nil {
			return err
		}
	}
	return nil
}
