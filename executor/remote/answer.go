package remote

import "slices"

// An Answer is the rows of a call, partition by partition.
type Answer struct {
	shares []share
	// void is true if each value is empty, even one that a partition gave as NULL.
	void bool
	// next is the first share that has rows left.
	next   int
	values [][]byte
	row    [][]byte
}

// PassesThrough reports whether the values are in the client's formats, and are exactly what home would make of them.
func (a *Answer) PassesThrough() bool {
	return !slices.ContainsFunc(a.shares, func(s share) bool { return s.rows > 0 && !s.passesThrough })
}

// Next returns the values of the next row, in the order of the function's outputs, or nil at the end. They are valid until the next call.
func (a *Answer) Next() ([][]byte, error) {
	for ; a.next < len(a.shares); a.next++ {
		s := &a.shares[a.next]
		frame, err := s.nextRow()
		if err != nil {
			return nil, err
		} else if frame == nil {
			continue
		}
		a.values, a.row = frame.Values(a.values[:0]), a.row[:0]
		for _, i := range s.positions {
			a.row = append(a.row, a.values[i])
		}
		if a.void {
			a.row[0] = []byte{}
		}
		return a.row, nil
	}
	return nil, nil
}

// Traffic reports what each partition sent.
func (a *Answer) Traffic(report func(p *Partition, rows, bytes int64)) {
	for i := range a.shares {
		report(a.shares[i].Partition, int64(a.shares[i].rows), a.shares[i].size)
	}
}

// Close frees the rows.
func (a *Answer) Close() {
	for i := range a.shares {
		a.shares[i].close()
	}
}
