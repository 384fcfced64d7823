package plan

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

// A SplitKey is a foreign key that no one database could enforce.
type SplitKey struct {
	Name  string
	Child mapping.Name
	Err   error // the refusal
}

// CheckForeignKeys requires that one database can enforce each foreign key from or to a table that moves.
func (p *Plan) CheckForeignKeys(ctx context.Context, home *link.Link) error {
	split, err := p.SplitKeys(ctx, home)
	if len(split) > 0 {
		return split[0].Err
	}
	return err
}

// SplitKeys returns all the foreign keys that CheckForeignKeys would refuse.
func (p *Plan) SplitKeys(ctx context.Context, home *link.Link) ([]SplitKey, error) {
	if len(p.Tables()) == 0 {
		return nil, nil
	}
	keys, err := link.Value[[]foreignKey](ctx, home, foreignKeysSQL)
	if err != nil {
		return nil, err
	}
	var split []SplitKey
	for _, k := range keys {
		child, parent := Table(k.Child), Table(k.Parent)
		if p.bySubject[child] == nil && p.bySubject[parent] == nil {
			continue
		}
		if fault := k.check(p.Final(child), p.Final(parent)); fault != nil {
			split = append(split, SplitKey{k.Name, k.Child, fault})
		}
	}
	return split, nil
}

// check requires each row of the child to be beside the row that it refers to, and to stay there.
func (k foreignKey) check(child, parent Location) error {
	position := slices.Index(k.Columns, child.Key)
	var hint string
	switch {
	case child.Targets == nil && parent.Targets == nil, child.Unmapped && parent.Unmapped:
		return nil
	case child.Unmapped || parent.Unmapped:
		hint = "Remove the mappings of both in one transaction, and restore both in one"
	case child.Targets == nil:
		hint = fmt.Sprintf("Place %s beside %s in the same transaction", k.Child, k.Parent)
	case parent.covers(child.Targets):
		return k.checkActions(child.Key, cascade, setNull, setDefault)
	case parent.Distribution == 0:
		hint = fmt.Sprintf("In the same transaction, map %s to every target of %s", k.Parent, k.Child)
	case child.Distribution == parent.Distribution && position >= 0 && k.Referred[position] == parent.Key:
		return k.checkActions(child.Key, setNull, setDefault) // a cascade follows the parent's key, and so the parent
	default:
		hint = fmt.Sprintf("Distribute %s with colocate_with, by the column that refers to the key of %s", k.Child, k.Parent)
	}
	return sqlerr.Unsupported(
		fmt.Sprintf("foreign key %q would be split: %s would be %s, and %s, which it refers to, %s",
			k.Name, k.Child, child, k.Parent, parent),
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
		return sqlerr.Unsupported(fmt.Sprintf("an action of foreign key %q would change %q, the distribution key of %s",
			k.Name, key, k.Child),
			"Use NO ACTION, RESTRICT or ON DELETE CASCADE, or distribute by another column.")
	}
	return nil
}
