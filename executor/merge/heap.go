// Package merge interleaves sorted streams of rows into one sorted stream.
//
// Each row has its sort keys, in the binary format, after the values that the client is to see. They are cut off on the way out.
// A Heap compares keys whose order the router reproduces exactly. For any others, Batched has PostgreSQL sort them.
// Neither reads far ahead, so a client that stops reading stops the streams.
package merge

import "github.com/pgshunt/pgshunt/wire"

// A Source gives rows until it gives nil or an error. A row is valid until the next call.
type Source interface {
	Next() (wire.Frame, error)
}

// A Key says how to order the rows by one of their sort keys.
type Key struct {
	// Compare orders two values that are not NULL, ascending.
	Compare                func(a, b []byte) int
	Descending, NullsFirst bool
}

func (k *Key) compare(a, b []byte) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil || b == nil:
		if (a == nil) == k.NullsFirst {
			return -1
		}
		return 1
	case k.Descending:
		return k.Compare(b, a)
	}
	return k.Compare(a, b)
}

// A Heap merges by comparing the keys itself. It holds one row of each source.
type Heap struct {
	keys    []Key
	visible int
	// heads is a heap, with the next row first. Its rows have been read once started is true.
	heads   []*head
	started bool
}

// A head is a source and its current row, which is nil once the source has ended.
type head struct {
	source   Source
	position int // of the source
	row      wire.Frame
	keysAt   int // the offset in row at which the keys begin
	keys     [][]byte
}

// NewHeap merges sources whose rows have the keys after the first visible values. There must be at least one.
func NewHeap(sources []Source, visible int, keys []Key) *Heap {
	h := &Heap{keys: keys, visible: visible}
	for i, source := range sources {
		h.heads = append(h.heads, &head{source: source, position: i, keys: make([][]byte, len(keys))})
	}
	return h
}

// Next returns the next row, or nil at the end.
func (h *Heap) Next() (wire.Frame, error) {
	spent := 1
	if !h.started {
		spent, h.started = len(h.heads), true
	}
	for i := spent - 1; i >= 0; i-- {
		if err := h.heads[i].advance(h.visible); err != nil {
			return nil, err
		}
		h.sink(i)
	}
	if first := h.heads[0]; first.row != nil {
		return first.row.Truncate(h.visible, first.keysAt), nil
	}
	return nil, nil
}

// Current returns the position of the source that gave the last row. That source has not been read since.
func (h *Heap) Current() int { return h.heads[0].position }

func (h *head) advance(visible int) (err error) {
	if h.row, err = h.source.Next(); h.row == nil || err != nil {
		return err
	}
	h.keysAt = h.row.Offset(visible)
	fields := wire.FieldsOf(h.row[h.keysAt:])
	for i := range h.keys {
		h.keys[i] = fields.Value()
	}
	return nil
}

// sink moves a head down to its place. It runs for each row, and so does without container/heap's dynamic calls.
func (h *Heap) sink(i int) {
	for child := 2*i + 1; child < len(h.heads); i, child = child, 2*child+1 {
		if child+1 < len(h.heads) && h.before(h.heads[child+1], h.heads[child]) {
			child++
		}
		if !h.before(h.heads[child], h.heads[i]) {
			return
		}
		h.heads[i], h.heads[child] = h.heads[child], h.heads[i]
	}
}

// before puts a source that has ended last.
func (h *Heap) before(a, b *head) bool {
	if a.row == nil || b.row == nil {
		return a.row != nil
	}
	for i := range h.keys {
		if order := h.keys[i].compare(a.keys[i], b.keys[i]); order != 0 {
			return order < 0
		}
	}
	return false
}
