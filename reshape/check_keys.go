package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

type foreignKey struct {
	Name               string
	Child, Parent      mapping.Name
	Columns, Referred  []string
	OnUpdate, OnDelete string
	Cleared            []string // the columns that OnDelete sets, if not all
}

// Referential actions, as pg_constraint has them.
const cascade, setNull, setDefault = "c", "n", "d"

const foreignKeysSQL = `
	WITH relation AS (
		SELECT c.oid, jsonb_build_object('schema', n.nspname, 'object', c.relname) AS name
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace)
	SELECT jsonb_agg(jsonb_build_object(
		'name', k.conname, 'child', child.name, 'parent', parent.name, 'onUpdate', k.confupdtype, 'onDelete', k.confdeltype,
		'columns', shunt.column_names(k.conrelid, k.conkey), 'referred', shunt.column_names(k.confrelid, k.confkey),
		'cleared', shunt.column_names(k.conrelid, k.confdelsetcols)) ORDER BY k.oid)
	FROM pg_constraint k JOIN relation child ON child.oid = k.conrelid JOIN relation parent ON parent.oid = k.confrelid
	WHERE k.contype = 'f'`

// checkForeignKeys requires that one database can enforce each foreign key from or to a table that moves.
func (c *change) checkForeignKeys(ctx context.Context) error {
	return c.eachSplitKey(ctx, func(_ foreignKey, fault error) error { return fault })
}

func (c *change) eachSplitKey(ctx context.Context, judge func(k foreignKey, fault error) error) error {
	if len(c.plan.tables()) == 0 {
		return nil
	}
	keys, err := link.Value[[]foreignKey](ctx, c.home.Link, foreignKeysSQL)
	if err != nil {
		return err
	}
	for _, k := range keys {
		child, parent := subject{k.Child, mapping.Table}, subject{k.Parent, mapping.Table}
		if c.plan.bySubject[child] == nil && c.plan.bySubject[parent] == nil {
			continue
		}
		if fault := k.check(c.plan.final(child), c.plan.final(parent)); fault != nil {
			if err := judge(k, fault); err != nil {
				return err
			}
		}
	}
	return nil
}

// check requires each row of the child to be beside the row that it refers to, and to stay there.
func (k foreignKey) check(child, parent location) error {
	position := slices.Index(k.Columns, child.key)
	var hint string
	switch {
	case child.targets == nil && parent.targets == nil, child.unmapped && parent.unmapped:
		return nil
	case child.unmapped || parent.unmapped:
		hint = "Remove the mappings of both in one transaction, and restore both in one"
	case child.targets == nil:
		hint = fmt.Sprintf("Place %s beside %s in the same transaction", k.Child, k.Parent)
	case parent.covers(child.targets):
		return k.checkActions(child.key, cascade, setNull, setDefault)
	case parent.distribution == 0:
		hint = fmt.Sprintf("In the same transaction, map %s to every target of %s", k.Parent, k.Child)
	case child.distribution == parent.distribution && position >= 0 && k.Referred[position] == parent.key:
		return k.checkActions(child.key, setNull, setDefault) // a cascade follows the parent's key, and so the parent
	default:
		hint = fmt.Sprintf("Distribute %s with colocate_with, by the column that refers to the key of %s", k.Child, k.Parent)
	}
	return sqlerr.Unsupported(
		fmt.Sprintf("foreign key %q would be split: %s would be %s, and %s, which it refers to, %s", k.Name, k.Child, child, k.Parent, parent),
		hint+", or drop the foreign key.")
}

// checkActions refuses an action that would change the child's key and leave the row where it is.
func (k foreignKey) checkActions(key string, onUpdate ...string) error {
	cleared := k.Cleared
	if cleared == nil {
		cleared = k.Columns
	}
	if slices.Contains(k.Columns, key) && slices.Contains(onUpdate, k.OnUpdate) ||
		slices.Contains(cleared, key) && (k.OnDelete == setNull || k.OnDelete == setDefault) {
		return sqlerr.Unsupported(fmt.Sprintf("an action of foreign key %q would change %q, the distribution key of %s", k.Name, key, k.Child),
			"Use NO ACTION, RESTRICT or ON DELETE CASCADE, or distribute by another column.")
	}
	return nil
}
