package compiler

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
)

//go:embed foreign_keys.sql
var foreignKeysSQL string

// foreignKeyEffects is what foreign keys do when a write ends.
type foreignKeyEffects struct {
	// Fired holds the foreign keys that refer to the rows that the write changes, or to rows that their own actions change.
	Fired []firedKey
	// Parents gives the table that each of its own table's foreign keys refers to.
	Parents map[string]uint32
}

type firedKey struct {
	Name      string
	Child     uint32
	ChildName mapping.Name
	// Acts is true if it changes the child's rows, and false if it only checks them.
	Acts bool
	// VaryingDefault names a column that it sets to a default which is volatile or reads the clock.
	VaryingDefault string
}

func (c *compilation) foreignKeyEffects(write *parser.Query) (effects foreignKeyEffects, err error) {
	table := write.Target.Table
	var updated []string
	for _, a := range write.Assignments {
		if a.Updates && a.Column >= 0 {
			updated = append(updated, quote.Literal(table.Columns[a.Column].Name))
		}
	}
	row, err := c.Home.Probe(fmt.Appendf(nil, foreignKeysSQL, table.OID, write.Deletes, strings.Join(updated, ", ")), nil)
	if err == nil {
		err = json.Unmarshal(row[0], &effects)
	}
	return effects, err
}

// checkForeignKeys withdraws a query's Spread if foreign keys would act otherwise than in one database, and lists its EarlyChecks.
func (c *compilation) checkForeignKeys(query *Query) error {
	plan := query.Plan
	if plan.Spread == nil {
		return nil
	}
	separate := separateWrites(query)
	for _, t := range plan.Tables {
		write := t.Source.Query
		if write.Target != t.Source {
			continue
		}
		var later []*parser.Query
		if i := slices.Index(separate, write); i >= 0 {
			later = separate[i+1:]
		}
		mayFire := t.Source.Table.Referenced && changesRows(write)
		tied := mayFire && len(later) > 0 || slices.ContainsFunc(later, insertsParents)
		if !tied && (!mayFire || !c.isCopied(t.Name)) {
			continue
		}
		effects, err := c.foreignKeyEffects(write)
		if err != nil {
			return err
		}
		plan.Refusal = cmp.Or(plan.Refusal, c.refuseVaryingDefault(effects), refuseEarlyAction(effects, later))
		query.EarlyChecks = append(query.EarlyChecks, earlyChecks(write, effects, later)...)
	}
	if plan.Refusal != nil {
		plan.Spread, query.refusedForForeignKey = nil, true
	}
	return nil
}

// separateWrites returns the writes that a spread sends as statements of their own, in that order.
func separateWrites(query *Query) (writes []*parser.Query) {
	byWave := func(a, b *rewrite.Step) int { return a.Wave - b.Wave }
	for _, step := range slices.SortedStableFunc(slices.Values(query.Script.Steps), byWave) {
		if step.Changes() {
			writes = append(writes, step.Level)
		}
	}
	if root := query.Plan.Statement.Root; root.Target != nil {
		writes = append(writes, root)
	}
	return writes
}

// changesRows reports whether a write may update or delete rows.
func changesRows(write *parser.Query) bool {
	return write.Deletes || slices.ContainsFunc(write.Assignments, func(a parser.Assignment) bool { return a.Updates })
}

func insertsParents(write *parser.Query) bool {
	return write.Inserts > 0 && write.Target.Table.Referenced
}

func (c *compilation) isCopied(table mapping.Name) bool {
	placed := planner.Placed(c.Layout, table)
	return placed != nil && placed.Copies.Len() > 1
}

func (c *compilation) refuseVaryingDefault(effects foreignKeyEffects) error {
	for _, k := range effects.Fired {
		if k.VaryingDefault != "" && c.isCopied(k.ChildName) {
			return sqlerr.Unsupported(
				fmt.Sprintf("SET DEFAULT of foreign key %q could give column %q another value in each copy of %s",
					k.Name, k.VaryingDefault, k.ChildName),
				"Give the column a default that is not volatile and does not read the clock, or the foreign key another action.")
		}
	}
	return nil
}

// changedBy reports whether one of some writes may update or delete the child's rows.
func (k firedKey) changedBy(writes []*parser.Query) bool {
	return slices.ContainsFunc(writes, func(w *parser.Query) bool { return w.Target.Table.OID == k.Child && changesRows(w) })
}

// refuseEarlyAction refuses an action that would change rows before a later write of the statement has seen them.
func refuseEarlyAction(effects foreignKeyEffects, later []*parser.Query) error {
	for _, k := range effects.Fired {
		if k.Acts && k.changedBy(later) {
			return sqlerr.Unsupported(
				fmt.Sprintf("foreign key %q would act when a CTE ends, before the rest of the statement has changed %s",
					k.Name, k.ChildName),
				fmt.Sprintf("Change %s first, in an earlier statement of the transaction.", k.ChildName))
		}
	}
	return nil
}

// earlyChecks returns the foreign keys that a write may break and a later one mend.
func earlyChecks(write *parser.Query, effects foreignKeyEffects, later []*parser.Query) (names []string) {
	insertedLater := func(table uint32) bool {
		return slices.ContainsFunc(later, func(w *parser.Query) bool { return w.Target.Table.OID == table && w.Inserts > 0 })
	}
	for _, k := range effects.Fired {
		if k.changedBy(later) || insertedLater(write.Target.Table.OID) {
			names = append(names, k.Name)
		}
	}
	for name, parent := range effects.Parents {
		if insertedLater(parent) {
			names = append(names, name)
		}
	}
	return names
}
