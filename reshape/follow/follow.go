// Package follow makes the targets follow a client's DDL.
//
// The statement runs only at home. The package compares home's catalog before and after it, checks the layout that results,
// and alters each target until its definitions agree with home's. It works on the client's own connections and in its transaction.
package follow

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// An Outcome is what DDL has done in a transaction that has yet to commit.
type Outcome struct {
	Layout  *mapping.Layout
	Written mapping.Set
	// Objects gives, for the targets that were written, the identities of all the objects that they now have.
	Objects map[mapping.Database][]string
}

// A follower is the work of one Run.
type follower struct {
	Statement
	lender   Lender
	watcher  *watch.Watcher
	snapshot *mapping.Snapshot
	warn     link.Warn

	home  *definition.Catalog
	sites map[string]*participant
	loans []loan
	// guardsLifted is true while the twins can be read.
	guardsLifted bool

	plan      *plan.Plan
	relations map[*plan.Move]*relation
	number    int64 // of the change of the layout, or zero if the transaction is none yet

	before  definition.Inventory
	changes []definition.Change
	// holders gives the targets that may have each object that has changed.
	holders map[*definition.Entry][]string
	// called holds what the statement's own expressions need on the targets.
	called []definition.ID
	// constants holds the clauses that fill new columns with one value, by column.
	constants map[string]string
	// counting gives the database that hands out a sequence's values for now, if it has been passed on.
	counting map[definition.ID]string
}

// Run calls atHome, which runs the statement there, and then makes the targets follow what it did to home's catalog.
// All of it happens in the client's transaction and as the client's role, so that it commits or fails as one.
// The outcome is nil if the statement changed nothing that a target has. After an error the transaction must fail.
func Run(ctx context.Context, lender Lender, w *watch.Watcher, warn link.Warn, s Statement, atHome func() error) (*Outcome, error) {
	f := newFollower(lender, s)
	f.watcher, f.warn, f.snapshot = w, warn, w.Snapshot()
	if err := f.borrowing(ctx, f.takeInventory, f.bringSequencesHome, f.liftGuards); err != nil {
		return nil, err
	}
	if err := atHome(); s.refersFromHome() && !f.guardsLifted && mapping.Outdated(err) {
		return nil, sqlerr.Unsupported(
			fmt.Sprintf("the rows of %s are at home, and cannot be checked against a table on a target", s.Relations[0].Name),
			"Place the table beside the one that it refers to, commit, and then add the foreign key.")
	} else if err != nil {
		return nil, err
	}
	var outcome *Outcome
	err := f.borrowing(ctx, f.lowerGuards, f.findChanges, func(ctx context.Context) (err error) {
		if len(f.changes) > 0 || len(f.counting) > 0 {
			outcome, err = f.follow(ctx)
		}
		return err
	})
	return outcome, err
}

func newFollower(lender Lender, s Statement) *follower {
	return &follower{
		Statement: s, lender: lender, sites: map[string]*participant{}, relations: map[*plan.Move]*relation{},
		counting: map[definition.ID]string{}, constants: map[string]string{},
	}
}

// takeInventory lists home's objects once other changes have ended, so that whatever differs afterwards is this statement's doing.
func (f *follower) takeInventory(ctx context.Context) (err error) {
	if f.Refusal != nil && f.NamesPlaced() {
		return f.Refusal
	}
	if err := f.home.Script(ctx, "SELECT shunt.take_turn()"); err != nil {
		return err
	}
	if f.before, err = definition.TakeInventory(ctx, f.home.Link, nil, f.confinedTo()); err != nil {
		return err
	}
	return f.replan(ctx)
}

// liftGuards lets the statement reach its twin. That is empty, so nothing that home checks of its rows can fail.
// Nor can a foreign key to a twin, from a table that has no rows yet.
func (f *follower) liftGuards(ctx context.Context) (err error) {
	f.guardsLifted = f.subject() != nil
	if f.refersFromHome() {
		table := definition.RelationID(f.Relations[0].Name).SQL()
		f.guardsLifted, err = link.Value[bool](ctx, f.home.Link, "SELECT to_jsonb(NOT EXISTS (SELECT FROM "+table+"))")
	}
	if err != nil || !f.guardsLifted {
		return err
	}
	return f.home.Script(ctx, "SET LOCAL "+mapping.GuardSetting+" = on")
}

// lowerGuards also drops the plans that were made meanwhile, which would go on reading the twins as empty.
func (f *follower) lowerGuards(ctx context.Context) error {
	if !f.guardsLifted {
		return nil
	}
	return f.home.Script(ctx, "SET LOCAL "+mapping.GuardSetting+" = off; DISCARD PLANS")
}

func (f *follower) replan(ctx context.Context) (err error) {
	f.plan, err = plan.Read(ctx, f.home.Link, f.warn)
	return err
}

// follow does all that comes after the statement has run at home.
func (f *follower) follow(ctx context.Context) (*Outcome, error) {
	err := link.InOrder(ctx,
		f.followNames, f.planChanges, f.checkPlan, f.checkConversions,
		f.assignSites, f.alterSites, f.fillNewTables, f.finishSites, f.checkDistributionKeys, f.settleSequences, f.recordChanges)
	if err != nil {
		return nil, err
	}
	outcome := &Outcome{Objects: map[mapping.Database][]string{}}
	for _, s := range f.orderedSites() {
		if !s.Written {
			continue
		}
		db := f.plan.Layout.Targets[s.Name]
		outcome.Written = outcome.Written.With(db)
		if _, err := f.enlist(ctx, s.Name); err != nil {
			return nil, err
		}
		outcome.Objects[db], err = s.Identities(ctx)
		if err != nil {
			return nil, err
		}
	}
	if outcome.Written.Empty() && len(f.plan.Moves) == 0 && f.number == 0 {
		return nil, nil
	}
	if err := f.takeNumber(ctx); err != nil {
		return nil, err
	}
	outcome.Layout, err = plan.ReadLayout(ctx, f.home.Link)
	return outcome, err
}
