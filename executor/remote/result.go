package remote

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// maxHeld is how much of a partition's rows is kept outside the budget.
const maxHeld = 16 << 10

// A result is all that a partition has answered. As in PL/Proxy, none of it is shown before every partition is done.
type result struct {
	err     error
	notices []*pgconn.PgError
	// committed is true unless the request is known to have had no effect.
	committed bool

	// positions holds the column for each of the function's outputs, unless mismatch says why there is none.
	positions     []int
	mismatch      string
	passesThrough bool

	rows int
	size int64
	// The rows' frames are those in held, and then those in spilled.
	held    []byte
	spilled *spool.Spool
	reader  *wire.Reader
}

// match finds a function's outputs among some columns, by name, and reports whether they are also of its types.
func (r *result) match(f *plproxy.Function, columns []wire.Column) (sameTypes bool) {
	if r.positions, r.mismatch = r.positions[:0], ""; len(columns) != len(f.Outputs) {
		r.mismatch = "its query gives another number of columns than it returns"
		return false
	}
	sameTypes = true
	for i, output := range f.Outputs {
		if !f.Scalar() && columns[i].Name != output.Name {
			i = slices.IndexFunc(columns, func(c wire.Column) bool { return c.Name == output.Name })
		}
		if i < 0 {
			r.mismatch = "its query gives no column " + output.Name
			return false
		}
		r.positions, sameTypes = append(r.positions, i), sameTypes && passesFor(columns[i], output.Type)
	}
	return sameTypes
}

// passesFor reports whether each value of a column is, in either format, what a type would make of its text.
func passesFor(column wire.Column, t plproxy.Type) bool {
	isString := func(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }
	return t.BuiltIn() && (column.Type == t.OID || isString(column.Type) && isString(t.OID))
}

func (r *result) add(row wire.Frame, budget *spool.Budget) error {
	r.rows, r.size = r.rows+1, r.size+int64(len(row))
	if r.size <= maxHeld {
		r.held = append(r.held, row...)
		return nil
	}
	if r.spilled == nil {
		r.spilled = budget.New()
	}
	_, err := r.spilled.Write(row)
	return err
}

func (r *result) nextRow() (frame wire.Frame, err error) {
	switch {
	case len(r.held) > 0:
		frame, r.held = wire.CutFrame(r.held)
		return frame, nil
	case r.spilled == nil:
		return nil, nil
	case r.reader == nil:
		r.reader = wire.NewReader(io.NewSectionReader(r.spilled, 0, r.spilled.Len()), 2*maxHeld, math.MaxInt32)
	}
	frame, err = r.reader.Next()
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return frame, err
}

func (r *result) close() {
	if r.spilled != nil {
		r.spilled.Close()
	}
}
