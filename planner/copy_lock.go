package planner

import (
	"cmp"
	"slices"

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

func (p *planner) lockCopies(t *Table) {
	lock := CopyLockOf(p.Layout, t.Source.Table)
	i, found := slices.BinarySearchFunc(p.plan.CopyLocks, lock, func(a, b CopyLock) int { return cmp.Compare(a.Tables[0], b.Tables[0]) })
	if !found {
		p.plan.CopyLocks = slices.Insert(p.plan.CopyLocks, i, lock)
	}
}
