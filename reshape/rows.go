package reshape

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/definition"
	"github.com/pgshunt/pgshunt/reshape/link"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// bufferSize is all the memory that a load takes for each target.
const bufferSize = 64 << 10

// copyRows fills the replicas that need rows, and checks those that bring their own.
func (c *change) copyRows(ctx context.Context) error {
	for _, m := range c.plan.tables() {
		if m.to.targets == nil {
			continue
		}
		if err := c.checkAdopted(ctx, m); err != nil {
			return err
		}
		if err := c.load(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// load streams a table's rows in COPY's text format, which unlike the binary one holds no type OIDs.
func (c *change) load(ctx context.Context, m *move) error {
	empty := slices.DeleteFunc(slices.Clone(m.replicas), func(r *replica) bool { return r.role != fill })
	if len(empty) == 0 || m.object().Partitioned || !m.rowsAtHome && m.source == nil {
		return nil
	}
	from := c.home.Link
	if m.source != nil {
		from = m.source.site.Link
	}
	columns := make([]string, len(m.object().Stored))
	for i, name := range m.object().Stored {
		columns[i] = quote.Ident(name)
	}
	divide, err := c.newDivider(ctx, m)
	if err != nil {
		return err
	}

	var loads errgroup.Group
	outputs := map[mapping.Database]*bufio.Writer{}
	var pipes []*io.PipeWriter
	for _, r := range empty {
		in, out := io.Pipe()
		pipes, outputs[c.plan.layout.Targets[r.site.Name]] = append(pipes, out), bufio.NewWriterSize(out, bufferSize)
		loads.Go(func() error {
			err := r.site.CopyFrom(ctx, c.copyInSQL(r, columns), in)
			in.CloseWithError(err) // the next write returns it
			return err
		})
	}
	err = from.CopyTo(ctx, c.copyOutSQL(m, divide, columns), func(row []byte) error {
		if divide == nil {
			return writeAll(outputs, row)
		}
		db, row, err := divide.place(row)
		if err == nil {
			_, err = outputs[db].Write(row)
		}
		return err
	})
	for _, output := range outputs {
		if err == nil {
			err = output.Flush()
		}
	}
	for _, pipe := range pipes {
		pipe.CloseWithError(err)
	}
	return cmp.Or(err, loads.Wait())
}

func writeAll(outputs map[mapping.Database]*bufio.Writer, row []byte) error {
	for _, output := range outputs {
		if _, err := output.Write(row); err != nil {
			return err
		}
	}
	return nil
}

// encoding is the option under which COPY converts nothing.
func (c *change) encoding() string {
	return "ENCODING " + quote.Literal(c.home.Conn.ParameterStatus("server_encoding"))
}

func (c *change) copyOutSQL(m *move, divide *divider, columns []string) string {
	if divide != nil && divide.keySQL != "" {
		columns = slices.Concat([]string{divide.keySQL}, columns)
	}
	return fmt.Sprintf("COPY (SELECT %s FROM ONLY %s) TO STDOUT (%s)", strings.Join(columns, ", "), m.id().SQL(), c.encoding())
}

// copyInSQL freezes the rows where it can, so that a transaction with an older snapshot does not find the table empty.
func (c *change) copyInSQL(r *replica, columns []string) string {
	table := r.move.id().SQL()
	if len(columns) > 0 {
		table += " (" + strings.Join(columns, ", ") + ")"
	}
	return fmt.Sprintf("COPY %s FROM STDIN (%s, FREEZE %t)", table, c.encoding(), r.fresh)
}

// A divider finds the target of each row of a distributed table.
type divider struct {
	*mapping.Distribution
	keySQL   string // gives the key in hexadecimal, as a first column; empty under round robin
	raw, key []byte
	turn     int
}

// newDivider returns nil for a table that is not distributed.
func (c *change) newDivider(ctx context.Context, m *move) (*divider, error) {
	if m.to.distribution == 0 {
		return nil, nil
	}
	distribution, err := c.plan.layout.Distribution(m.to.distribution)
	if err != nil {
		return nil, err
	}
	d := &divider{Distribution: distribution, raw: []byte{}, key: []byte{}}
	if m.to.key != "" {
		d.keySQL, err = link.Value[string](ctx, c.home.Link, "SELECT to_jsonb(format('encode(%s, ''hex'')', shunt.key_sql($1::oid, $2)))",
			query.JSON(distribution.Family.OID()), quote.Ident(m.to.key))
	}
	return d, err
}

// place returns a line's target, and the line without its key.
func (d *divider) place(line []byte) (mapping.Database, []byte, error) {
	if d.keySQL == "" {
		d.turn = (d.turn + 1) % len(d.Partitions)
		return d.Partitions[d.turn].Target, line, nil
	}
	end := bytes.IndexAny(line, "\t\n")
	field, rest := line[:end], line[end+1:]
	if string(field) == `\N` {
		return d.Place(nil), rest, nil
	}
	var err error
	var ok bool
	d.raw, err = hex.AppendDecode(d.raw[:0], field)
	if d.key, ok = d.Family.AppendBinary(d.key[:0], d.Family.OID(), d.raw); err != nil || !ok {
		return 0, nil, sqlerr.New(pgerrcode.DataException, fmt.Sprintf("a row has the key 0x%s, which is not a valid %s", field, d.Family),
			"Correct the row, or distribute by another column.")
	}
	return d.Place(d.key), rest, nil
}

// checkAdopted refuses misplaced rows, and warns of copies that differ.
func (c *change) checkAdopted(ctx context.Context, m *move) error {
	rearranged := m.to.distribution != m.before.Distribution || m.to.key != m.before.Key
	for _, r := range m.replicas {
		var err error
		switch {
		case m.to.key != "" && (r.role == adopt || r.role == stay && rearranged):
			err = c.checkPlaces(ctx, r)
		case r.role == adopt && m.source != nil && m.source != r:
			err = c.compareCopies(ctx, r, m.source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) checkPlaces(ctx context.Context, r *replica) error {
	divide, err := c.newDivider(ctx, r.move)
	if err != nil {
		return err
	}
	here := c.plan.layout.Targets[r.site.Name]
	var misplaced int64
	err = r.site.CopyTo(ctx, c.copyOutSQL(r.move, divide, nil), func(line []byte) error {
		db, _, err := divide.place(line)
		if db != here {
			misplaced++
		}
		return err
	})
	if err != nil || misplaced == 0 {
		return err
	}
	return sqlerr.New(pgerrcode.CheckViolation,
		fmt.Sprintf("table %s has %s misplaced on %s: by %q they belong on other targets", r.move.Name, rowCount(misplaced), r.site, r.move.to.key),
		"Give the method, bounds and targets by which the rows were divided, or bring all the rows to home and repeat the call.")
}

func (c *change) compareCopies(ctx context.Context, r, source *replica) error {
	same, err := sameRows(ctx, r.move.id(), r.site, source.site)
	if err == nil && !same {
		c.warning(fmt.Sprintf("the copies of table %s on %s and %s differ", r.move.Name, source.site.Name, r.site.Name),
			"A read sees the rows of whichever copy it uses. To make them equal, remove the mapping to one target and add it again.")
	}
	return err
}

func sameRows(ctx context.Context, table definition.ID, a, b *site) (bool, error) {
	var digests [2]string
	for i, s := range []*site{a, b} {
		var err error
		if digests[i], err = link.Value[string](ctx, s.Link, "SELECT to_jsonb(shunt.digest($1))", table.SQL()); err != nil {
			return false, err
		}
	}
	return digests[0] == digests[1], nil
}
