package mapping_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
)

func integerKey(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func newDistribution(t *testing.T, method mapping.Method, family datum.Family, partitions []mapping.Partition) *mapping.Distribution {
	t.Helper()
	d, err := mapping.NewDistribution(method, family, partitions)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestPlaceByHashAfterASplit(t *testing.T) {
	partitions := []mapping.Partition{
		{Target: 1, Modulus: 2, Remainder: 0},
		{Target: 2, Modulus: 4, Remainder: 1},
		{Target: 3, Modulus: 8, Remainder: 7},
		{Target: 200, Modulus: 8, Remainder: 3},
	}
	d := newDistribution(t, mapping.Hash, datum.Integer, partitions)
	if want := mapping.SetOf(1, 2, 3, 200); d.Targets != want {
		t.Errorf("the targets are %v, want %v", d.Targets, want)
	}
	keys := [][]byte{nil}
	for n := range 200 {
		keys = append(keys, integerKey(n))
	}
	for _, key := range keys {
		for _, p := range partitions {
			if got := d.Place(key); (got == p.Target) != (datum.Integer.Hash(key)%p.Modulus == p.Remainder) {
				t.Fatalf("key %x goes to %d, against partition %+v", key, got, p)
			}
		}
	}
}

func TestPlaceByBounds(t *testing.T) {
	partitions := []mapping.Partition{{Target: 3, Bound: []byte("m")}, {Target: 1}, {Target: 2, Bound: []byte("b")}}
	ranges := newDistribution(t, mapping.Range, datum.Text, partitions)
	list := newDistribution(t, mapping.List, datum.Text, partitions)
	for _, c := range []struct {
		key              []byte
		inRanges, inList mapping.Database
	}{
		{nil, 3, 1}, {[]byte(""), 1, 1}, {[]byte("Z"), 1, 1}, {[]byte("b"), 2, 2},
		{[]byte("c"), 2, 1}, {[]byte("m"), 3, 3}, {[]byte("z"), 3, 1},
	} {
		if r, l := ranges.Place(c.key), list.Place(c.key); r != c.inRanges || l != c.inList {
			t.Errorf("%q goes to %d by range and %d by list, want %d and %d", c.key, r, l, c.inRanges, c.inList)
		}
		if n := testing.AllocsPerRun(5, func() { ranges.Place(c.key); list.Place(c.key) }); n > 0 {
			t.Errorf("placing %q takes %v allocations", c.key, n)
		}
	}
}

func TestAListedEmptyStringIsNotNull(t *testing.T) {
	d := newDistribution(t, mapping.List, datum.Text, []mapping.Partition{{Target: 1, Bound: []byte{}}, {Target: 2}})
	if empty, null := d.Place([]byte{}), d.Place(nil); empty != 1 || null != 2 {
		t.Errorf("the empty string goes to %d and NULL to %d", empty, null)
	}
}

// Bounds and ends are even, so that a key lies between any two of them and Between can be exact.
func TestBetweenGivesTheTargetsOfTheKeysBetween(t *testing.T) {
	const keys = 20
	random := rand.New(rand.NewPCG(1, 1))
	end := func(open int) (int, []byte) {
		if random.IntN(5) == 0 {
			return open, nil
		}
		n := 2 * random.IntN(keys/2)
		return n, integerKey(n)
	}
	for range 5000 {
		partitions := []mapping.Partition{{Target: 1}}
		for _, n := range random.Perm(keys / 2)[:random.IntN(6)] {
			partitions = append(partitions, mapping.Partition{Target: mapping.Database(1 + random.IntN(6)), Bound: integerKey(2 * n)})
		}
		d := newDistribution(t, []mapping.Method{mapping.Range, mapping.List}[random.IntN(2)], datum.Integer, partitions)
		low, lowKey := end(-2)
		high, highKey := end(keys + 2)
		lowInclusive, highInclusive := random.IntN(2) == 0, random.IntN(2) == 0

		var want mapping.Set
		for n := low; n <= high; n++ {
			if (n > low || lowInclusive) && (n < high || highInclusive) {
				want = want.With(d.Place(integerKey(n)))
			}
		}
		if got := d.Between(lowKey, highKey, lowInclusive, highInclusive); got != want {
			t.Fatalf("%s %v from %d (%t) to %d (%t): got %v, want %v", d.Method, partitions,
				low, lowInclusive, high, highInclusive, slices.Collect(got.All()), slices.Collect(want.All()))
		}
	}
}

func TestBetweenKeepsAllTargetsWithoutAnOrder(t *testing.T) {
	for _, d := range []*mapping.Distribution{
		newDistribution(t, mapping.Hash, datum.Integer, []mapping.Partition{{Target: 1, Modulus: 2}, {Target: 2, Modulus: 2, Remainder: 1}}),
		newDistribution(t, mapping.RoundRobin, 0, []mapping.Partition{{Target: 1}, {Target: 2}}),
		newDistribution(t, mapping.Range, datum.Text, []mapping.Partition{{Target: 1}, {Target: 2, Bound: []byte("m")}}),
	} {
		if got := d.Between(integerKey(2), integerKey(1), true, true); got != mapping.SetOf(1, 2) {
			t.Errorf("%s keeps only %v", d.Method, slices.Collect(got.All()))
		}
	}
}

func TestNewDistributionRefuses(t *testing.T) {
	for _, c := range []struct {
		method     mapping.Method
		partitions []mapping.Partition
		want       string
	}{
		{mapping.RoundRobin, nil, "no partitions"},
		{"spiral", []mapping.Partition{{}}, "no such method"},
		{mapping.Hash, []mapping.Partition{{}}, "needs remainder 0 < modulus 0"},
		{mapping.Hash, []mapping.Partition{{Modulus: 1 << 40}}, "needs remainder"},
		{mapping.Hash, []mapping.Partition{{Modulus: 2}}, "no partition takes remainder 1 of 2"},
		{mapping.Hash, []mapping.Partition{{Modulus: 2}, {Modulus: 4, Remainder: 2}}, "overlaps"},
		{mapping.Hash, []mapping.Partition{{Modulus: 2}, {Modulus: 3, Remainder: 1}}, "does not divide"},
		{mapping.Range, []mapping.Partition{{Bound: integerKey(1)}}, "0 partitions have no bound"},
		{mapping.List, []mapping.Partition{{}, {}}, "2 partitions have no bound"},
		{mapping.List, []mapping.Partition{{}, {Bound: integerKey(1)}, {Bound: integerKey(1)}}, "same bound"},
		{mapping.Range, []mapping.Partition{{}, {Bound: []byte{1}}}, "not a valid integer key"},
	} {
		if _, err := mapping.NewDistribution(c.method, datum.Integer, c.partitions); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %v: got %v, want %q", c.method, c.partitions, err, c.want)
		}
	}
}
