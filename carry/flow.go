// Package carry takes a table's rows from one database to others, and keeps them up to date there.
//
// Everything is written in the destinations' open transactions, where nobody else sees it.
// Rows pass through the router in COPY's text format, which holds no type OIDs, and none are kept.
// The package knows nothing of the layout: the caller says in SQL where a row belongs.
package carry

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// bufferSize is all the memory that a load takes for each destination.
const bufferSize = 64 << 10

// SuppressTriggers lets a transaction add and delete rows of some tables without firing their triggers and foreign keys.
func SuppressTriggers(ctx context.Context, in *link.Link, tables []string) error {
	return in.Exec(ctx, "SELECT shunt.silence(ARRAY(SELECT jsonb_array_elements_text($1))::regclass[])", query.JSON(tables))
}

// A Destination is a table that gets rows.
type Destination struct {
	*link.Link
	Number mapping.Database
	// Fresh is true if the transaction has created or truncated the table, and Shared if the table has other rows.
	Fresh, Shared bool
}

// own returns a condition for the rows that the transaction has written.
func (d Destination) own() string {
	if d.Shared {
		return "xmin = (SELECT pg_current_xact_id()::xid)"
	}
	return "true"
}

// A Flow is the rows of one table that go from one database to some others.
type Flow struct {
	Table mapping.Name
	// Columns holds those that are not generated.
	Columns []string
	To      []Destination
	// Place is SQL for the Number of the database in which a row belongs. Without it
	// each row goes to every destination, or if Rotates is set to one after another.
	Place   string
	Rotates bool
	// Partial is true if Place also names databases that are not in To.
	Partial bool
	// Copied, if not nil, counts the rows that Copy has read.
	Copied *atomic.Int64
}

func (f *Flow) table() string { return quote.Ident(f.Table.Schema, f.Table.Object) }

// divides reports whether a row goes to one destination only.
func (f *Flow) divides() bool { return f.Place != "" || f.Rotates }

// condition selects the source's rows that flow.
func (f *Flow) condition() string {
	if !f.Partial {
		return "true"
	}
	numbers := make([]string, len(f.To))
	for i, to := range f.To {
		numbers[i] = strconv.Itoa(int(to.Number))
	}
	return fmt.Sprintf("%s IN (%s)", f.Place, strings.Join(numbers, ", "))
}

// Estimate guesses from a sample how many rows flow.
func (f *Flow) Estimate(ctx context.Context, from *link.Link) (int64, error) {
	const pages = 200
	return link.Value[int64](ctx, from, fmt.Sprintf(`
		SELECT (count(*) * 100 / shunt.sample_share($1, $2))::bigint FROM ONLY %s TABLESAMPLE SYSTEM (shunt.sample_share($1, $2)) WHERE %s`,
		f.table(), f.condition()), f.table(), strconv.Itoa(pages))
}

// Copy loads the rows that a connection to the source sees.
func (f *Flow) Copy(ctx context.Context, from *link.Link) error {
	return f.pipe(ctx, from, "true", true)
}

// pipe loads those of the rows that meet a condition. first is false if it only replaces some.
func (f *Flow) pipe(ctx context.Context, from *link.Link, condition string, first bool) error {
	var loads errgroup.Group
	pipes := make([]*io.PipeWriter, len(f.To))
	d := splitter{Flow: f, labeled: f.Place != "" && len(f.To) > 1}
	for i, to := range f.To {
		in, out := io.Pipe()
		pipes[i], d.outputs = out, append(d.outputs, bufio.NewWriterSize(out, bufferSize))
		d.byNumber[to.Number] = d.outputs[i]
		loads.Go(func() error {
			err := to.CopyFrom(ctx, copyInSQL(to.Link, f.table(), f.Columns, to.Fresh && first), in)
			in.CloseWithError(err) // the next write returns it
			return err
		})
	}
	list := quoted(f.Columns)
	if d.labeled {
		list = append([]string{f.Place}, list...)
	}
	sql := fmt.Sprintf("COPY (SELECT %s FROM ONLY %s WHERE %s AND %s) TO STDOUT (%s)",
		strings.Join(list, ", "), f.table(), condition, f.condition(), unconverted(from))
	err := from.CopyTo(ctx, sql, func(line []byte) error {
		if first && f.Copied != nil {
			f.Copied.Add(1)
		}
		return d.write(line)
	})
	for i, pipe := range pipes {
		if err == nil {
			err = d.outputs[i].Flush()
		}
		pipe.CloseWithError(err)
	}
	return cmp.Or(err, loads.Wait())
}

// A splitter passes each line of COPY to the destinations that it is for.
type splitter struct {
	*Flow
	labeled  bool // a line begins with its destination's number
	outputs  []*bufio.Writer
	byNumber [256]*bufio.Writer
	turn     int
}

func (d *splitter) write(line []byte) (err error) {
	switch {
	case d.labeled:
		end := bytes.IndexAny(line, "\t\n")
		number, _ := strconv.ParseUint(string(line[:end]), 10, 8) // Place gives nothing else
		if d.byNumber[number] == nil {
			return fmt.Errorf("a row of %s belongs in database %d, which is not a destination", d.Table, number)
		}
		_, err = d.byNumber[number].Write(line[end+1:])
	case d.Rotates:
		d.turn = (d.turn + 1) % len(d.outputs)
		_, err = d.outputs[d.turn].Write(line)
	default:
		for i := 0; i < len(d.outputs) && err == nil; i++ {
			_, err = d.outputs[i].Write(line)
		}
	}
	return err
}

// copyInSQL freezes the rows if it may, which spares later readers from writing every page again.
func copyInSQL(to *link.Link, table string, columns []string, freeze bool) string {
	if len(columns) > 0 {
		table += " (" + strings.Join(quoted(columns), ", ") + ")"
	}
	return fmt.Sprintf("COPY %s FROM STDIN (%s, FREEZE %t)", table, unconverted(to), freeze)
}

// unconverted is the option under which COPY passes the database's own bytes. Home and its targets have one encoding.
func unconverted(l *link.Link) string {
	return "ENCODING " + quote.Literal(l.Conn.ParameterStatus("server_encoding"))
}

func quoted(names []string) []string {
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = quote.Ident(name)
	}
	return list
}
