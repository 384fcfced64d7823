package planner

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
)

// A CopyLock makes the writers of a group of copied tables take turns, so that all copies see their writes in one order.
// Tables that foreign keys tie are one group, since a write to one checks or changes the others.
type CopyLock struct {
	Database mapping.Database
	// Tables holds the group's OIDs at home, in ascending order.
	Tables []uint32
}

// CopyLockOf returns the lock of a copied table's group.
// It is in a database that holds the whole group, if one does, so that a writer needs no further one.
func CopyLockOf(layout *mapping.Snapshot, table *catalog.Relation) CopyLock {
	some := Placed(layout, table.Name).Copies
	all, tables := some, []uint32{table.OID}
	for oid, name := range table.Tied {
		if placed := Placed(layout, name); oid != table.OID && placed != nil && placed.Copies.Len() > 1 {
			all, some, tables = all.Intersect(placed.Copies), some.Union(placed.Copies), append(tables, oid)
		}
	}
	slices.Sort(tables)
	if all.Empty() {
		return CopyLock{some.Nth(0), tables}
	}
	// A writer needs every copy to accept it, so this matters only to those who lock rows.
	return CopyLock{all.Prefer(layout.Accepting[table.Name.Schema]).Nth(0), tables}
}

// copyLocks returns the locks that a statement on some tables needs, in the order in which to take them.
func copyLocks(layout *mapping.Snapshot, tables []*Table) (locks []CopyLock) {
	byFirstTable := func(a, b CopyLock) int { return cmp.Compare(a.Tables[0], b.Tables[0]) }
	for _, t := range tables {
		// One who locks a row and then changes it must not wait for a writer who waits for that row.
		waitsForRows := t.Source.Lock.GetWaitPolicy() == pg.LockWaitPolicy_LockWaitBlock
		if !t.copied() || !t.Source.IsTarget() && !waitsForRows {
			continue
		}
		lock := CopyLockOf(layout, t.Source.Table)
		if i, found := slices.BinarySearchFunc(locks, lock, byFirstTable); !found {
			locks = slices.Insert(locks, i, lock)
		}
	}
	return locks
}
