package mapping

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/datum"
)

// A Method is a way to divide a table's rows.
type Method string

// The methods, as distribute_table names them.
const (
	Hash       Method = "hash"
	HashText   Method = "hashtext" // as PL/Proxy's users partition
	Range      Method = "range"
	List       Method = "list"
	RoundRobin Method = "round_robin"
)

// Hashes reports whether m chooses a partition by modulus and remainder.
func (m Method) Hashes() bool { return m == Hash || m == HashText }

// MaxModulus is the largest modulus of a hash partition. It bounds the table that Place reads.
const MaxModulus = 1 << 20

// A Partition is a part of a distributed table's rows, all on one target.
type Partition struct {
	Number int
	Target Database
	// Modulus and Remainder select the keys of a hash partition by their hash.
	Modulus, Remainder uint64
	// Bound is a key. For a range it is the inclusive lower bound, and nil for the first.
	// For a list it is the value, and nil for the partition that takes the rest and NULL.
	Bound []byte
	// BoundText is Bound as PostgreSQL prints it.
	BoundText string
}

// A Distribution assigns every key to one target. It is never modified.
type Distribution struct {
	Method Method
	// Family is the key's. Round robin has none.
	Family     datum.Family
	Partitions []Partition
	Targets    Set

	byRemainder []Database  // hash: the target of each remainder of the largest modulus
	byBound     []Partition // range and list: those with a Bound, ascending
	unbounded   Database    // range and list: the target of the one without
}

// NewDistribution checks that the partitions, in any order, cover every key once.
// Hash moduli may differ, as they do after a split, if each divides the largest.
func NewDistribution(method Method, family datum.Family, partitions []Partition) (*Distribution, error) {
	d := &Distribution{Method: method, Family: family, Partitions: slices.Clone(partitions)}
	for _, p := range partitions {
		d.Targets = d.Targets.Union(SetOf(p.Target))
	}
	if err := d.index(); err != nil {
		return nil, fmt.Errorf("invalid %s distribution: %w", method, err)
	}
	return d, nil
}

func (d *Distribution) index() error {
	switch {
	case len(d.Partitions) == 0:
		return errors.New("it has no partitions")
	case d.Method == RoundRobin:
		return nil
	case d.Family == 0:
		return errors.New("it has no key type")
	case d.Method.Hashes():
		return d.indexRemainders()
	case d.Method == Range, d.Method == List:
		return d.indexBounds()
	}
	return errors.New("there is no such method")
}

func (d *Distribution) indexRemainders() error {
	var largest uint64
	for _, p := range d.Partitions {
		if p.Remainder >= p.Modulus || p.Modulus > MaxModulus {
			return fmt.Errorf("partition %d needs remainder %d < modulus %d <= %d", p.Number, p.Remainder, p.Modulus, MaxModulus)
		}
		largest = max(largest, p.Modulus)
	}
	d.byRemainder = make([]Database, largest)
	covered := make([]bool, largest)
	for _, p := range d.Partitions {
		if largest%p.Modulus != 0 {
			return fmt.Errorf("modulus %d of partition %d does not divide %d", p.Modulus, p.Number, largest)
		}
		for r := p.Remainder; r < largest; r += p.Modulus {
			if covered[r] {
				return fmt.Errorf("partition %d overlaps another at remainder %d of %d", p.Number, r, largest)
			}
			d.byRemainder[r], covered[r] = p.Target, true
		}
	}
	if r := slices.Index(covered, false); r >= 0 {
		return fmt.Errorf("no partition takes remainder %d of %d", r, largest)
	}
	return nil
}

func (d *Distribution) indexBounds() error {
	for _, p := range d.Partitions {
		if p.Bound == nil {
			d.unbounded = p.Target
			continue
		}
		if _, ok := d.Family.AppendBinary(nil, d.Family.OID(), p.Bound); !ok {
			return fmt.Errorf("the bound of partition %d is not a valid %s key", p.Number, d.Family)
		}
		d.byBound = append(d.byBound, p)
	}
	if n := len(d.Partitions) - len(d.byBound); n != 1 {
		return fmt.Errorf("%d partitions have no bound, and exactly one must", n)
	}
	slices.SortStableFunc(d.byBound, func(p, q Partition) int { return d.Family.Compare(p.Bound, q.Bound) })
	for i := 1; i < len(d.byBound); i++ {
		if p, q := d.byBound[i-1], d.byBound[i]; d.Family.Compare(p.Bound, q.Bound) == 0 {
			return fmt.Errorf("partitions %d and %d have the same bound", p.Number, q.Number)
		}
	}
	return nil
}

// Place returns the target of the rows with this key. NULL goes where PostgreSQL's hash puts it,
// to the last range, or to the list's rest. Round robin has no keys to place.
func (d *Distribution) Place(key []byte) Database {
	switch d.Method {
	case Hash:
		return d.byRemainder[d.Family.Hash(key)%uint64(len(d.byRemainder))]
	case HashText:
		return d.byRemainder[d.Family.HashText(key)%uint32(len(d.byRemainder))]
	case Range:
		return d.rangeTarget(d.boundsBelow(key, true))
	case List:
		if key != nil {
			if i, listed := d.search(key); listed {
				return d.byBound[i].Target
			}
		}
		return d.unbounded
	default:
		panic("mapping: a " + string(d.Method) + " distribution has no key")
	}
}

// Between returns the targets of the partitions that may hold keys from low to high; none, if low
// is beyond high. A nil end is open. Hash and round robin keep no order, and a text column's
// collation may not be the "C" order of the bounds, so for those it returns all the targets.
func (d *Distribution) Between(low, high []byte, lowInclusive, highInclusive bool) Set {
	if d.Method != Range && d.Method != List || d.Family == datum.Text {
		return d.Targets
	}
	if low != nil && high != nil {
		switch order := d.Family.Compare(low, high); {
		case order == 0 && lowInclusive && highInclusive:
			return SetOf(d.Place(low))
		case order >= 0:
			return Set{}
		}
	}
	// The bounds from first up to end lie in the interval. Each adds its partition to the one that
	// the interval has in any case: the range in which it starts, or the list's rest.
	first, end := 0, d.boundsBelow(high, highInclusive)
	if low != nil {
		first = d.boundsBelow(low, d.Method == Range || !lowInclusive)
	}
	targets := SetOf(d.unbounded)
	if d.Method == Range {
		targets = SetOf(d.rangeTarget(first))
	}
	for _, p := range d.byBound[first:end] {
		targets = targets.Union(SetOf(p.Target))
	}
	return targets
}

// rangeTarget returns the target of the range that follows the first n bounds.
func (d *Distribution) rangeTarget(n int) Database {
	if n == 0 {
		return d.unbounded
	}
	return d.byBound[n-1].Target
}

// boundsBelow counts the bounds that are less than key, or also equal to it. Nil is above them all.
func (d *Distribution) boundsBelow(key []byte, orEqual bool) int {
	if key == nil {
		return len(d.byBound)
	}
	n, equal := d.search(key)
	if equal && orEqual {
		n++
	}
	return n
}

func (d *Distribution) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(d.byBound, key, func(p Partition, key []byte) int { return d.Family.Compare(p.Bound, key) })
}

// Flows gives, for each of d's targets, the others that get some of its keys under next. Both must divide one column.
func (d *Distribution) Flows(next *Distribution) map[Database]Set {
	flows := map[Database]Set{}
	add := func(from Database, to Set) { flows[from] = flows[from].Union(to.Minus(SetOf(from))) }
	switch before, after := len(d.byRemainder), len(next.byRemainder); {
	case d.Method == next.Method && d.Method.Hashes() && after%before == 0:
		for r, to := range next.byRemainder {
			add(d.byRemainder[r%before], SetOf(to))
		}
	case d.Method == next.Method && !d.Method.Hashes():
		add(d.unbounded, SetOf(next.unbounded))
		for _, bounded := range [][]Partition{d.byBound, next.byBound} {
			for _, p := range bounded {
				add(d.Place(p.Bound), SetOf(next.Place(p.Bound)))
			}
		}
	default:
		for from := range d.Targets.All() {
			add(from, next.Targets)
		}
	}
	return flows
}
