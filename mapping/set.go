package mapping

import (
	"iter"
	"math/bits"
)

// A Database is home or a target. A target keeps its number for as long as it exists.
type Database uint8

// Home is the router's own database.
const Home Database = 0

// HomeName is the name of Home in plans and messages. No target can have it.
const HomeName = "home"

// A Set is a set of databases. It is a comparable value, and the zero value is empty.
type Set [4]uint64

// Everywhere holds home and every possible target.
var Everywhere = Set{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

// SetOf returns the set that holds dbs.
func SetOf(dbs ...Database) Set {
	var s Set
	for _, db := range dbs {
		s[db/64] |= 1 << (db % 64)
	}
	return s
}

// Has reports whether db is in s.
func (s Set) Has(db Database) bool { return s[db/64]&(1<<(db%64)) != 0 }

// Empty reports whether s holds no database.
func (s Set) Empty() bool { return s == Set{} }

// Covers reports whether all of t is in s.
func (s Set) Covers(t Set) bool { return t.Minus(s).Empty() }

// With returns s and one more database.
func (s Set) With(db Database) Set { return s.Union(SetOf(db)) }

// Without returns s but for one database.
func (s Set) Without(db Database) Set { return s.Minus(SetOf(db)) }

// Union returns the databases in either set.
func (s Set) Union(t Set) Set { return Set{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]} }

// Intersect returns the databases in both sets.
func (s Set) Intersect(t Set) Set { return Set{s[0] & t[0], s[1] & t[1], s[2] & t[2], s[3] & t[3]} }

// Minus returns the databases in s and not in t.
func (s Set) Minus(t Set) Set { return Set{s[0] &^ t[0], s[1] &^ t[1], s[2] &^ t[2], s[3] &^ t[3]} }

// Prefer narrows s to t, unless that would leave nothing.
func (s Set) Prefer(t Set) Set {
	if both := s.Intersect(t); !both.Empty() {
		return both
	}
	return s
}

// Len returns the number of databases in s.
func (s Set) Len() int {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Nth returns the database at position n, counted from zero in ascending order. n must be below Len.
func (s Set) Nth(n int) Database {
	for db := range s.All() {
		if n == 0 {
			return db
		}
		n--
	}
	panic("mapping: position outside the set")
}

// All yields the databases in ascending order.
func (s Set) All() iter.Seq[Database] {
	return func(yield func(Database) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(Database(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
