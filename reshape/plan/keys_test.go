package plan

import "testing"

func TestForeignKeyNeedsBothRowsInOneDatabase(t *testing.T) {
	on := func(targets ...string) Location { return Location{Targets: targets} }
	by := func(key string, distribution int) Location {
		return Location{Targets: []string{"t1", "t2"}, Distribution: distribution, Key: key}
	}
	for _, c := range []struct {
		child, parent Location
		onUpdate      string
		allowed       bool
	}{
		{on(), on(), "", true},
		{on(), on("t1"), "", false},
		{on("t1"), on(), "", false},
		{on("t1"), on("t1", "t2"), "", true},
		{on("t1", "t2"), on("t1"), "", false},
		{on("t1"), Location{Targets: []string{"t1"}, Unmapped: true}, "", false},
		{by("parent_id", 1), on("t1", "t2"), "", true},
		{by("parent_id", 1), on("t1", "t2"), cascade, false},
		{by("parent_id", 1), by("id", 1), cascade, true},
		{by("parent_id", 1), by("id", 1), setNull, false},
		{by("parent_id", 1), by("id", 2), "", false},
		{by("other", 1), by("id", 1), "", false},
	} {
		k := foreignKey{Columns: []string{"parent_id"}, Referred: []string{"id"}, OnUpdate: c.onUpdate}
		if err := k.check(c.child, c.parent); (err == nil) != c.allowed {
			t.Errorf("child %s, parent %s, on update %q: got %v", c.child, c.parent, c.onUpdate, err)
		}
	}
}
