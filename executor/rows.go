package executor

import (
	"bytes"
	"strconv"

	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/wire"
)

// Rows is the result of a statement.
type Rows interface {
	// Columns returns nil if the statement gives no rows.
	Columns() []wire.Column
	// Next returns the next DataRow or frame of COPY output, or nil at the end. It is valid until the next call.
	Next() (wire.Frame, error)
	// Tag returns the command tag once the end is reached. It is nil for an empty query.
	Tag() []byte
	// Close must be called once. If rows are left and not paged, the transaction must then fail.
	Close()
}

// tagOnly is the result of a statement that has finished, and gave no rows.
type tagOnly struct{ tag []byte }

func (tagOnly) Columns() []wire.Column    { return nil }
func (tagOnly) Next() (wire.Frame, error) { return nil, nil }
func (d tagOnly) Tag() []byte             { return d.tag }
func (tagOnly) Close()                    {}

// discardRows closes the rows of a statement that gives none, and returns its result.
func discardRows(rows Rows, err error) (Rows, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return tagOnly{bytes.Clone(rows.Tag())}, nil
}

// drain reads and drops the rows that are left.
func drain(rows merge.Source) error {
	for {
		if row, err := rows.Next(); row == nil || err != nil {
			return err
		}
	}
}

// countTag returns a command tag such as "SELECT 3".
func countTag(verb string, count int64) []byte { return strconv.AppendInt([]byte(verb+" "), count, 10) }
