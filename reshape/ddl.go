package reshape

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Statement is a client's DDL, with what its names mean.
type Statement struct {
	*ddl.Definition
	*ddl.Survey
}

// subject returns the placed relation that the statement alters, or nil.
func (s Statement) subject() *ddl.Relation {
	if !s.Alters || !s.Relations[0].Placed {
		return nil
	}
	return &s.Relations[0]
}

// confinedTo returns the names around which lies all that the statement can change, or nil.
func (s Statement) confinedTo() *ddl.Question {
	if s.Reach != ddl.Named || s.Cascade {
		return nil
	}
	return &s.Question
}

// refersFromHome reports whether the statement gives a table at home a foreign key to a placed one.
func (s Statement) refersFromHome() bool {
	return s.Refers && s.subject() == nil && s.Relations[0].Name != (mapping.Name{}) && s.NamesPlaced()
}

// A Lender lends a client's connections, each until its function is called.
type Lender interface {
	Borrow(mapping.Database) (*pgconn.PgConn, func(), error)
}

// An Outcome is what DDL has done in a transaction that has yet to commit.
type Outcome struct {
	Layout  *mapping.Layout
	Written mapping.Set
	// Objects gives, for the targets that were written, the identities of all the objects that they now have.
	Objects map[mapping.Database][]string
}

// A redefinition is the work of one Redefine: a change whose sites are the client's own connections.
type redefinition struct {
	change
	Statement
	lender Lender
	loans  []loan

	// lifted is true while the twins can be read.
	lifted bool

	before  definition.Inventory
	changes []definition.Change
	// reaches gives the targets that may have each object that has changed.
	reaches map[*definition.Entry][]string
	// called holds what the statement's own expressions need on the targets.
	called []definition.ID
	// constants holds the clauses that fill new columns with one value, by column.
	constants map[string]string
	// shares holds what each site must do.
	shares map[*site]*share
	// counting gives the database that hands out a sequence's values for now, if it has been passed on.
	counting map[definition.ID]string
}

// A loan is a borrowed connection, and the settings to put back on it.
type loan struct {
	*link.Link
	settings json.RawMessage
	giveBack func()
}

// Redefine has run carry out a statement at home, and then makes the targets follow what it did to home's catalog.
// All of it happens in the client's transaction and as the client's role, so that it commits or fails as one.
// The outcome is nil if the statement changed nothing that a target has. After an error the transaction must fail.
func Redefine(ctx context.Context, lender Lender, w *watch.Watcher, warn func(*pgconn.PgError), s Statement, run func() error) (*Outcome, error) {
	r := newRedefinition(lender, s)
	r.watcher, r.warn, r.snapshot = w, warn, w.Snapshot()
	if err := r.borrowing(ctx, r.takeStock, r.bringSequencesHome, r.liftGuards); err != nil {
		return nil, err
	}
	if err := run(); s.refersFromHome() && !r.lifted && mapping.Outdated(err) {
		return nil, sqlerr.Unsupported(fmt.Sprintf("the rows of %s are at home, and cannot be checked against a table on a target", s.Relations[0].Name),
			"Place the table beside the one that it refers to, commit, and then add the foreign key.")
	} else if err != nil {
		return nil, err
	}
	var outcome *Outcome
	err := r.borrowing(ctx, r.lowerGuards, r.findChanges, func(ctx context.Context) (err error) {
		if len(r.changes) > 0 || len(r.counting) > 0 {
			outcome, err = r.follow(ctx)
		}
		return err
	})
	return outcome, err
}

func newRedefinition(lender Lender, s Statement) *redefinition {
	return &redefinition{
		change: change{sites: map[string]*site{}}, Statement: s, lender: lender,
		shares: map[*site]*share{}, counting: map[definition.ID]string{}, constants: map[string]string{},
	}
}

// ddlSettings let the router's SQL read as it is meant. The rest stay the client's, since they decide what a conversion gives.
var ddlSettings = map[string]string{
	"client_encoding": "UTF8", "standard_conforming_strings": "on", "array_nulls": "on",
	"check_function_bodies": "off", "row_security": "off", "jit": "off",
}

// borrowing runs some steps with home's connection, and then gives back all that they have borrowed.
func (r *redefinition) borrowing(ctx context.Context, steps ...func(context.Context) error) error {
	defer func() {
		for _, l := range r.loans {
			l.giveBack()
		}
		r.loans = nil
	}()
	home, err := r.borrow(ctx, link.Home, mapping.Home)
	if err != nil {
		return err
	}
	r.home = definition.NewCatalog(home)
	if err := inOrder(ctx, steps...); err != nil {
		return err
	}
	for _, l := range r.loans {
		if _, err := swapSettings(ctx, l.Link, l.settings); err != nil {
			return err
		}
	}
	return nil
}

func (r *redefinition) borrow(ctx context.Context, name string, db mapping.Database) (*link.Link, error) {
	conn, giveBack, err := r.lender.Borrow(db)
	if err != nil {
		return nil, err
	}
	r.loans = append(r.loans, loan{Link: &link.Link{Name: name, Conn: conn, Borrowed: true}, giveBack: giveBack})
	l := &r.loans[len(r.loans)-1]
	l.settings, err = swapSettings(ctx, l.Link, ddlSettings)
	return l.Link, err
}

func swapSettings[T json.RawMessage | map[string]string](ctx context.Context, l *link.Link, settings T) (json.RawMessage, error) {
	return link.Value[json.RawMessage](ctx, l, "SELECT shunt.swap_settings($1)", query.JSON(settings))
}

// enlist returns a target's site, borrowing its connection if need be.
func (r *redefinition) enlist(ctx context.Context, target string) (*site, error) {
	s := r.sites[target]
	if s != nil && slices.ContainsFunc(r.loans, func(l loan) bool { return l.Link == s.Link }) {
		return s, nil
	}
	l, err := r.borrow(ctx, target, r.plan.layout.Targets[target])
	if err != nil {
		return nil, err
	}
	if s == nil {
		s = &site{Catalog: definition.NewCatalog(l), installed: true}
		r.sites[target] = s
	}
	s.Link = l
	// The last change may have committed at home, and be only prepared here.
	if err := s.Script(ctx, "SELECT pg_advisory_xact_lock(shunt.turn_lock())"); err != nil {
		return nil, err
	}
	return s, r.readAcceptance(ctx, s)
}

// takeStock waits for other changes to end, so that whatever differs afterwards is this statement's doing.
func (r *redefinition) takeStock(ctx context.Context) (err error) {
	if r.Refusal != nil && r.NamesPlaced() {
		return r.Refusal
	}
	if err := r.home.Script(ctx, "SELECT shunt.take_turn()"); err != nil {
		return err
	}
	if r.before, err = definition.TakeInventory(ctx, r.home.Link, nil, r.confinedTo()); err != nil {
		return err
	}
	return r.replan(ctx)
}

// liftGuards lets the statement reach its twin. That is empty, so nothing that home checks of its rows can fail.
// Nor can a foreign key to a twin, from a table that has no rows yet.
func (r *redefinition) liftGuards(ctx context.Context) (err error) {
	if r.lifted = r.subject() != nil; r.refersFromHome() {
		r.lifted, err = link.Value[bool](ctx, r.home.Link, "SELECT to_jsonb(NOT EXISTS (SELECT FROM "+definition.RelationID(r.Relations[0].Name).SQL()+"))")
	}
	if err != nil || !r.lifted {
		return err
	}
	return r.home.Script(ctx, "SET LOCAL "+mapping.GuardSetting+" = on")
}

// lowerGuards also drops the plans that were made meanwhile, which would go on reading the twins as empty.
func (r *redefinition) lowerGuards(ctx context.Context) error {
	if !r.lifted {
		return nil
	}
	return r.home.Script(ctx, "SET LOCAL "+mapping.GuardSetting+" = off; DISCARD PLANS")
}

func (r *redefinition) replan(ctx context.Context) error {
	layout, err := r.readLayout(ctx)
	if err == nil {
		r.plan = newPlan(layout)
	}
	return err
}

// follow does all that comes after the statement has run at home.
func (r *redefinition) follow(ctx context.Context) (*Outcome, error) {
	err := inOrder(ctx,
		r.followNames, r.planChanges, r.checkFamilies, r.checkKeys, r.checkTypes, r.checkAllCode,
		r.assignShares, r.alterSites, r.fillNewTables, r.finishSites, r.checkDistributionKeys, r.settleSequences, r.recordChanges)
	if err != nil {
		return nil, err
	}
	outcome := &Outcome{Objects: map[mapping.Database][]string{}}
	for _, s := range r.orderedSites() {
		if !s.Written {
			continue
		}
		db := r.plan.layout.Targets[s.Name]
		outcome.Written = outcome.Written.Union(mapping.SetOf(db))
		if _, err := r.enlist(ctx, s.Name); err != nil {
			return nil, err
		}
		outcome.Objects[db], err = link.Value[[]string](ctx, s.Link, watch.IdentitiesSQL, query.JSON(s.accepted))
		if err != nil {
			return nil, err
		}
	}
	if outcome.Written.Empty() && len(r.plan.moves) == 0 && r.number == 0 {
		return nil, nil
	}
	if err := r.takeNumber(ctx); err != nil {
		return nil, err
	}
	outcome.Layout, err = r.readLayout(ctx)
	return outcome, err
}

func (r *redefinition) takeNumber(ctx context.Context) (err error) {
	if r.number == 0 {
		r.number, err = link.Value[int64](ctx, r.home.Link, "SELECT shunt.own_change()")
	}
	return err
}
