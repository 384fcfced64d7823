package follow

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// followNames makes the layout say the new names of objects and keys, and forget what was dropped.
func (f *follower) followNames(ctx context.Context) error {
	changes := slices.Clone(f.changes)
	slices.SortStableFunc(changes, func(c, d definition.Change) int { // a schema's mapping comes before its objects'
		return len(cmp.Or(c.Before, c.After).Name) - len(cmp.Or(d.Before, d.After).Name)
	})
	for _, c := range changes {
		if c.Before == nil {
			continue
		}
		from, _ := subjectOfEntry(c.Before)
		var to mapping.Name
		if c.After != nil {
			to = c.After.Qualified()
		}
		placed := f.plan.Serving(from) != nil
		if c.Before.Kind == definition.Schema {
			from.Kind, from.Object = "schema", mapping.WholeSchema
			placed = f.plan.MapsSchema(from.Schema)
			if c.After != nil {
				to.Object = mapping.WholeSchema
			}
		}
		if placed && from.Name != to {
			if err := f.takeNumber(ctx); err != nil {
				return err
			}
			err := f.home.Exec(ctx, "SELECT shunt.follow_name($1, $2, $3, $4, $5)",
				string(from.Kind), from.Schema, from.Object, to.Schema, to.Object)
			if err != nil {
				return err
			}
		}
		if at := f.plan.Final(from); placed && at.Distribution != 0 && c.After != nil {
			if err := f.followKey(ctx, c, at.Key); err != nil {
				return err
			}
		}
	}
	return f.joinFamilies(ctx)
}

// joinFamilies maps the tables that have become partitions or children of a placed table as that is mapped.
func (f *follower) joinFamilies(ctx context.Context) error {
	changed := f.number != 0
	for _, c := range f.changes {
		if c.Before != nil || !c.After.Joins {
			continue
		}
		if err := f.home.Exec(ctx, "SELECT shunt.follow_family($1, $2)", c.After.Schema, c.After.Name); err != nil {
			return err
		}
		changed = true
	}
	if !changed && !f.Renames {
		return nil
	}
	return f.replan(ctx)
}

// followKey also checks the table's unique constraints and the type of its key.
func (f *follower) followKey(ctx context.Context, c definition.Change, key string) error {
	for _, m := range c.Before.Members {
		if m.Kind != definition.ColumnMember || m.Name != key {
			continue
		}
		now := c.After.Counterpart(m)
		if now == nil {
			return sqlerr.Unsupported(fmt.Sprintf("column %q cannot be dropped, since it is the distribution key of %s", key, c.After.ID),
				"Distribute a new table by another column, and copy the rows into it.")
		}
		key = now.Name
		break
	}
	return f.home.Exec(ctx, "SELECT shunt.follow_key($1, $2, $3)", c.After.Schema, c.After.Name, key)
}
