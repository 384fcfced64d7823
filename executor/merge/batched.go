package merge

import (
	"slices"

	"github.com/pgshunt/pgshunt/wire"
)

// The first batch is small so that the first row comes soon.
const (
	firstBatchRows = 128
	maxBatchRows   = 4096
	maxBatchBytes  = 1 << 20
)

// A Sorter returns the positions of some rows in their sorted order. Equal rows must keep their order.
type Sorter func(rows []wire.Frame) ([]int, error)

// Batched merges by keys whose order only PostgreSQL knows. It holds a batch of rows from each source, and has them sorted.
// That order is final up to the last row of any source that has more. It then reads on, and has them sorted again.
type Batched struct {
	sort      Sorter
	visible   int
	inputs    []*input
	batchRows int
	// order holds the input of each row to come.
	order []*input
}

// An input is a source and the rows that have been read from it but not given.
type input struct {
	source Source
	rows   []wire.Frame
	bytes  int
	ended  bool
}

// NewBatched merges sources whose rows have the keys after the first visible values.
func NewBatched(sources []Source, visible int, sort Sorter) *Batched {
	b := &Batched{sort: sort, visible: visible, batchRows: firstBatchRows}
	for _, source := range sources {
		b.inputs = append(b.inputs, &input{source: source})
	}
	return b
}

// Next returns the next row, or nil at the end.
func (b *Batched) Next() (wire.Frame, error) {
	if len(b.order) == 0 {
		if err := b.sortNextBatch(); err != nil || len(b.order) == 0 {
			return nil, err
		}
	}
	in := b.order[0]
	b.order = b.order[1:]
	row := in.pop()
	if len(in.rows) == 0 && !in.ended { // its next row may come before any that is held
		b.order = nil
	}
	return row.Truncate(b.visible, row.Offset(b.visible)), nil
}

func (b *Batched) sortNextBatch() error {
	var rows []wire.Frame
	var owners []*input
	for _, in := range b.inputs {
		if err := in.fill(b.batchRows); err != nil {
			return err
		}
		rows = append(rows, in.rows...)
		owners = append(owners, slices.Repeat([]*input{in}, len(in.rows))...)
	}
	b.batchRows = min(2*b.batchRows, maxBatchRows)
	if len(rows) == 0 {
		return nil
	}
	positions, err := b.sort(rows)
	for _, position := range positions {
		b.order = append(b.order, owners[position])
	}
	return err
}

func (in *input) fill(rows int) error {
	for !in.ended && len(in.rows) < rows && in.bytes < maxBatchBytes {
		switch row, err := in.source.Next(); {
		case err != nil:
			return err
		case row == nil:
			in.ended = true
		default:
			in.rows = append(in.rows, slices.Clone(row))
			in.bytes += len(row)
		}
	}
	return nil
}

func (in *input) pop() wire.Frame {
	row := in.rows[0]
	in.rows, in.bytes = in.rows[1:], in.bytes-len(row)
	return row
}
