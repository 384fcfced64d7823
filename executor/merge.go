package executor

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/wire"
)

// merge interleaves sorted streams whose rows have the sort keys after the first visible values.
func (e *execution) merge(streams []*stream, visible int) source {
	keys := e.query.Script.Merge.Keys
	if len(streams) > 1 && !e.comparesKeys() {
		r := &homeSorted{execution: e, visible: visible, batchSize: firstBatch}
		for _, s := range streams {
			r.inputs = append(r.inputs, &sortInput{stream: s})
		}
		return r
	}
	m := &merged{keys: keys, visible: visible}
	for _, s := range streams {
		m.heads = append(m.heads, &head{stream: s, keys: make([][]byte, len(keys))})
	}
	return m
}

// comparesKeys reports whether the router can compare the sort keys by itself.
func (e *execution) comparesKeys() bool {
	return !slices.ContainsFunc(e.query.Script.Merge.Keys, func(key rewrite.MergeKey) bool {
		return key.Compare == nil || key.Textual && !e.session.SameEncoding()
	})
}

// merged compares the keys itself, holding one row for each stream.
type merged struct {
	keys    []rewrite.MergeKey
	visible int
	// heads is a heap, with the next row first. Its rows have been read once started is true.
	heads   []*head
	started bool
}

type head struct {
	stream *stream
	row    wire.Frame
	cut    int // where the keys begin
	keys   [][]byte
}

func (m *merged) Next() (wire.Frame, error) {
	due := 1
	if !m.started {
		due, m.started = len(m.heads), true
	}
	for i := due - 1; i >= 0; i-- {
		if err := m.advance(i); err != nil {
			return nil, err
		}
	}
	if h := m.heads[0]; h.row != nil {
		return h.row.TruncateAt(m.visible, h.cut), nil
	}
	return nil, nil
}

// advance reads a stream's next row, and sinks the stream to its place among those below it. One that has ended comes last.
func (m *merged) advance(i int) (err error) {
	h := m.heads[i]
	if h.row, err = h.stream.Next(); err != nil {
		return err
	}
	if h.row != nil {
		h.cut = h.row.Offset(m.visible)
		fields := wire.FieldsOf(h.row[h.cut:])
		for k := range h.keys {
			h.keys[k] = fields.Value()
		}
	}
	for child := 2*i + 1; child < len(m.heads); i, child = child, 2*child+1 {
		if child+1 < len(m.heads) && m.before(m.heads[child+1], m.heads[child]) {
			child++
		}
		if !m.before(m.heads[child], m.heads[i]) {
			break
		}
		m.heads[i], m.heads[child] = m.heads[child], m.heads[i]
	}
	return nil
}

func (m *merged) before(a, b *head) bool {
	return a.row != nil && (b.row == nil || m.compare(a, b) < 0)
}

func (m *merged) compare(a, b *head) int {
	for i := range m.keys {
		key, x, y := &m.keys[i], a.keys[i], b.keys[i]
		switch {
		case x == nil && y == nil:
		case x == nil || y == nil:
			if (x == nil) == key.NullsFirst {
				return -1
			}
			return 1
		default:
			if order := key.Compare(x, y); order != 0 && key.Descending {
				return -order
			} else if order != 0 {
				return order
			}
		}
	}
	return 0
}

// The first batch is small so that the first row comes soon.
const (
	firstBatch    = 128
	largestBatch  = 4096
	maxBatchBytes = 1 << 20
)

// homeSorted merges by keys whose order only PostgreSQL knows. It holds a batch of rows from each stream, and has home sort
// their keys. That order is final up to the last row of any stream that has more.
type homeSorted struct {
	*execution
	visible   int
	inputs    []*sortInput
	batchSize int
	order     []*sortInput // the lane of each row to come
}

type sortInput struct {
	stream *stream
	rows   []wire.Frame
	bytes  int
	ended  bool
}

func (r *homeSorted) Next() (wire.Frame, error) {
	if len(r.order) == 0 {
		if err := r.fill(); err != nil {
			return nil, err
		}
		if err := r.sort(); err != nil || len(r.order) == 0 {
			return nil, err
		}
	}
	l := r.order[0]
	row := l.rows[0]
	r.order, l.rows, l.bytes = r.order[1:], l.rows[1:], l.bytes-len(row)
	if len(l.rows) == 0 && !l.ended {
		r.order = nil
	}
	return row.Truncate(r.visible), nil
}

func (r *homeSorted) fill() error {
	for _, l := range r.inputs {
		for !l.ended && len(l.rows) < r.batchSize && l.bytes < maxBatchBytes {
			row, err := l.stream.Next()
			if err != nil {
				return err
			}
			if l.ended = row == nil; !l.ended {
				l.rows, l.bytes = append(l.rows, bytes.Clone(row)), l.bytes+len(row)
			}
		}
	}
	r.batchSize = min(2*r.batchSize, largestBatch)
	return nil
}

func (r *homeSorted) sort() error {
	merge := r.query.Script.Merge
	var owners []*sortInput
	for _, l := range r.inputs {
		for range l.rows {
			owners = append(owners, l)
		}
	}
	if owners == nil {
		return nil
	}
	request := backend.Request{SQL: []byte(merge.Referee), Types: merge.RefereeParams, Results: allBinary}
	for _, key := range merge.Keys {
		request.Params = append(request.Params, backend.Param{Format: wire.Binary, Value: arrayHeader(key.Element, len(owners))})
	}
	var values [][]byte
	for _, l := range r.inputs {
		for _, row := range l.rows {
			values = row.Values(values[:0])
			for i, value := range values[r.visible:] {
				request.Params[i].Value = wire.AppendValue(request.Params[i].Value, value)
			}
		}
	}
	conn, err := r.session.Conn(mapping.Home)
	if err != nil {
		return err
	}
	_, positions, err := conn.Rows(&request)
	for _, position := range positions {
		r.order = append(r.order, owners[binary.BigEndian.Uint32(position[0])])
	}
	return err
}
