package executor

import (
	"encoding/binary"
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/wire"
)

// merged interleaves sorted streams whose rows have the sort keys after the first visible values.
func (e *execution) merged(streams []*stream, visible int) merge.Source {
	sources := make([]merge.Source, len(streams))
	for i, s := range streams {
		sources[i] = s
	}
	if len(streams) > 1 && !e.comparesKeys() {
		return merge.NewBatched(sources, visible, func(rows []wire.Frame) ([]int, error) { return e.sortAtHome(rows, visible) })
	}
	var keys []merge.Key
	for _, key := range e.query.Script.Merge.Keys {
		keys = append(keys, merge.Key{Compare: key.Compare, Descending: key.Descending, NullsFirst: key.NullsFirst})
	}
	return merge.NewHeap(sources, visible, keys)
}

// comparesKeys reports whether the router can compare the sort keys by itself.
func (e *execution) comparesKeys() bool {
	return !slices.ContainsFunc(e.query.Script.Merge.Keys, func(key rewrite.MergeKey) bool {
		return key.Compare == nil || key.Textual && !e.session.SameEncoding()
	})
}

// sortAtHome sends home the rows' keys, as one array for each, and returns the rows' positions in their order.
func (e *execution) sortAtHome(rows []wire.Frame, visible int) ([]int, error) {
	plan := e.query.Script.Merge
	arrays := make([]wire.Array, len(plan.Keys))
	var values [][]byte
	for _, row := range rows {
		values = row.Values(values[:0])
		for i, value := range values[visible:] {
			arrays[i].Add(value)
		}
	}
	request := backend.Request{SQL: []byte(plan.SortQuery), Types: plan.SortParams, Results: allBinary}
	for i, key := range plan.Keys {
		request.Params = append(request.Params, backend.Param{Format: wire.Binary, Value: arrays[i].Bytes(key.Element)})
	}
	conn, err := e.session.Conn(mapping.Home)
	if err != nil {
		return nil, err
	}
	_, sorted, err := conn.Rows(&request)
	positions := make([]int, len(sorted))
	for i, row := range sorted {
		positions[i] = int(binary.BigEndian.Uint32(row[0]))
	}
	return positions, err
}
