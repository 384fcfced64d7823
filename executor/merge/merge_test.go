package merge_test

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/wire"
)

// A listed source gives rows of one visible value and one key, which are the same byte or both NULL.
type listed [][]byte

func (l *listed) Next() (wire.Frame, error) {
	if len(*l) == 0 {
		return nil, nil
	}
	value := (*l)[0]
	*l = (*l)[1:]
	return wire.AppendRow(nil, value, value), nil
}

// rank gives a value's place in an order.
func rank(value []byte, key merge.Key) int {
	switch {
	case value == nil && key.NullsFirst:
		return math.MinInt
	case value == nil:
		return math.MaxInt
	case key.Descending:
		return -int(value[0])
	}
	return int(value[0])
}

func TestMergingSortedSourcesIsSortingAll(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := merge.Key{Compare: bytes.Compare, Descending: seed&1 != 0, NullsFirst: seed&2 != 0}
		order := func(a, b []byte) int { return cmp.Compare(rank(a, key), rank(b, key)) }
		var want [][]byte
		var forHeap, forBatched []merge.Source
		for range 1 + random.IntN(5) {
			values := make([][]byte, random.IntN(3)*random.IntN(300)) // some are empty, and some outlast a batch
			for i := range values {
				if n := random.IntN(200); n > 10 {
					values[i] = []byte{byte(n)}
				}
			}
			slices.SortFunc(values, order)
			want = append(want, values...)
			forHeap, forBatched = append(forHeap, new(listed(values))), append(forBatched, new(listed(values)))
		}
		slices.SortFunc(want, order)
		sorter := func(rows []wire.Frame) (positions []int, _ error) {
			for i := range rows {
				positions = append(positions, i)
			}
			slices.SortStableFunc(positions, func(a, b int) int { return order(rows[a].Values(nil)[1], rows[b].Values(nil)[1]) })
			return positions, nil
		}
		for _, merged := range []merge.Source{merge.NewHeap(forHeap, 1, []merge.Key{key}), merge.NewBatched(forBatched, 1, sorter)} {
			var got [][]byte
			for row, _ := merged.Next(); row != nil; row, _ = merged.Next() {
				got = append(got, row.Values(nil)...)
			}
			if !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("with seed %d, a %T gave %v, want %v", seed, merged, got, want)
			}
		}
	}
}
