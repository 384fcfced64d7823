package follow

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Concurrently does the targets' part of CREATE or DROP INDEX CONCURRENTLY, outside any transaction.
// Run must then run the statement's blocking form, which finds nothing left to do there.
func Concurrently(ctx context.Context, lender Lender, s Statement) error {
	if s.Blocking == "" {
		return sqlerr.Unsupported("this statement cannot be run concurrently on a table's targets", "Leave out CONCURRENTLY.")
	}
	if !s.NamesPlaced() {
		return nil
	}
	f := newFollower(lender, s)
	gained, lost, err := f.dryRun(ctx)
	if err != nil {
		return err
	}
	for _, target := range f.plan.Serving(plan.Table(s.Relations[0].Table)) {
		conn, giveBack, err := lender.Borrow(f.plan.Layout.Targets[target])
		if err != nil {
			return err
		}
		defer giveBack()
		on := site.On(&link.Link{Name: target, Conn: conn, Borrowed: true}, f.plan.Layout.RouterID)
		if err := on.ReadAcceptance(ctx); err != nil {
			return err
		}
		if err := on.RequireSchema(s.Relations[0].Table.Schema); err != nil {
			return err
		}
		f.sites[target] = &participant{Site: on, active: true}
	}
	for _, index := range lost {
		drop := func(ctx context.Context, s *participant) error { return s.Script(ctx, dropConcurrently(index)) }
		if err := site.Each(ctx, f.activeSites(), drop); err != nil {
			return err
		}
	}
	for _, index := range gained {
		if err := f.buildConcurrently(ctx, index); err != nil {
			return err
		}
	}
	return nil
}

// dryRun runs the blocking form at home and rolls it back, to have PostgreSQL check it and choose the name.
func (f *follower) dryRun(ctx context.Context) (gained, lost []definition.Part, err error) {
	conn, giveBack, err := f.lender.Borrow(mapping.Home)
	if err != nil {
		return nil, nil, err
	}
	defer giveBack()
	f.home = definition.NewCatalog(&link.Link{Name: link.Home, Conn: conn, Borrowed: true})
	table := f.Relations[0].Table
	var versions []*definition.Object
	read := func(ctx context.Context) error {
		err := f.home.Reload(ctx, []definition.ID{definition.RelationID(table)})
		versions = append(versions, f.home.Get(definition.RelationID(table)))
		return err
	}
	script := func(sql string) func(context.Context) error {
		return func(ctx context.Context) error { return f.home.Script(ctx, sql) }
	}
	err = link.InOrder(ctx, script("BEGIN; SELECT shunt.take_turn()"), f.replan, f.liftGuards, read, script(f.Blocking), read,
		func(ctx context.Context) error {
			return f.home.Exec(ctx, "SELECT shunt.follow_key($1, $2, '')", table.Schema, table.Object)
		},
		f.lowerGuards, script("ROLLBACK"))
	if err != nil || slices.Contains(versions, nil) {
		return nil, nil, err
	}
	return versions[0].Lacks(versions[1]), versions[1].Lacks(versions[0]), nil
}

// undoTimeout bounds the dropping of an index that has failed, which the client cannot cancel.
const undoTimeout = 10 * time.Second

// buildConcurrently leaves the index on all the sites or, as far as they can be reached, on none.
func (f *follower) buildConcurrently(ctx context.Context, index definition.Part) error {
	table := definition.RelationID(f.Relations[0].Table)
	var begun sync.Map // the sites that may now have the index, valid or not
	err := site.Each(ctx, f.activeSites(), func(ctx context.Context, s *participant) error {
		if err := s.Load(ctx, []definition.ID{table}); err != nil {
			return err
		}
		if have := s.Get(table); have != nil && slices.ContainsFunc(have.Parts, index.Equal) { // from an attempt that got no further
			return nil
		}
		err := s.Script(ctx, strings.Replace(index.Definition, "INDEX", "INDEX CONCURRENTLY", 1))
		if err == nil || sqlerr.From(err).Code != pgerrcode.DuplicateTable {
			begun.Store(s, true)
		}
		return err
	})
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	for _, s := range f.activeSites() {
		if _, ok := begun.Load(s); ok {
			_ = s.Script(ctx, dropConcurrently(index)) // the first error is the one to report
		}
	}
	return err
}

func dropConcurrently(index definition.Part) string {
	return strings.Replace(index.Removal, "DROP INDEX", "DROP INDEX CONCURRENTLY", 1)
}
