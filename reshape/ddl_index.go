package reshape

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Anticipate does the targets' part of CREATE or DROP INDEX CONCURRENTLY, outside any transaction.
// Redefine must then run the statement's blocking form, which finds nothing left to do there.
func Anticipate(ctx context.Context, lender Lender, s Statement) error {
	if s.Blocking == "" {
		return sqlerr.Unsupported("this statement cannot be run concurrently on a table's targets", "Leave out CONCURRENTLY.")
	}
	if !s.NamesPlaced() {
		return nil
	}
	r := newRedefinition(lender, s)
	gained, lost, err := r.rehearse(ctx)
	if err != nil {
		return err
	}
	for _, target := range r.plan.serving(subject{s.Relations[0].Table, mapping.Table}) {
		conn, giveBack, err := lender.Borrow(r.plan.layout.Targets[target])
		if err != nil {
			return err
		}
		defer giveBack()
		site := &site{Catalog: definition.NewCatalog(&link.Link{Name: target, Conn: conn, Borrowed: true}), installed: true, active: true}
		if err := r.readAcceptance(ctx, site); err != nil {
			return err
		}
		if err := r.requireSchema(site, s.Relations[0].Table.Schema); err != nil {
			return err
		}
		r.sites[target] = site
	}
	for _, index := range lost {
		if err := r.eachSite(ctx, func(ctx context.Context, s *site) error { return s.Script(ctx, dropConcurrently(index)) }); err != nil {
			return err
		}
	}
	for _, index := range gained {
		if err := r.buildConcurrently(ctx, index); err != nil {
			return err
		}
	}
	return nil
}

// rehearse runs the blocking form at home and rolls it back, to have PostgreSQL check it and choose the name.
func (r *redefinition) rehearse(ctx context.Context) (gained, lost []definition.Part, err error) {
	conn, giveBack, err := r.lender.Borrow(mapping.Home)
	if err != nil {
		return nil, nil, err
	}
	defer giveBack()
	r.home = definition.NewCatalog(&link.Link{Name: link.Home, Conn: conn, Borrowed: true})
	table := r.Relations[0].Table
	var versions []*definition.Object
	read := func(ctx context.Context) error {
		err := r.home.Reload(ctx, []definition.ID{definition.RelationID(table)})
		versions = append(versions, r.home.Get(definition.RelationID(table)))
		return err
	}
	script := func(sql string) func(context.Context) error {
		return func(ctx context.Context) error { return r.home.Script(ctx, sql) }
	}
	err = inOrder(ctx, script("BEGIN; SELECT shunt.take_turn()"), r.replan, r.liftGuards, read, script(r.Blocking), read,
		func(ctx context.Context) error {
			return r.home.Exec(ctx, "SELECT shunt.follow_key($1, $2, '')", table.Schema, table.Object)
		},
		r.lowerGuards, script("ROLLBACK"))
	if err != nil || slices.Contains(versions, nil) {
		return nil, nil, err
	}
	return versions[0].Lacks(versions[1]), versions[1].Lacks(versions[0]), nil
}

// buildConcurrently leaves the index on all the sites or, as far as they can be reached, on none.
func (r *redefinition) buildConcurrently(ctx context.Context, index definition.Part) error {
	table := definition.RelationID(r.Relations[0].Table)
	err := r.eachSite(ctx, func(ctx context.Context, s *site) error {
		if err := s.Load(ctx, []definition.ID{table}); err != nil {
			return err
		}
		if have := s.Get(table); have != nil && slices.ContainsFunc(have.Parts, index.Equal) { // from an attempt that got no further
			return nil
		}
		err := s.Script(ctx, strings.Replace(index.Definition, "INDEX", "INDEX CONCURRENTLY", 1))
		s.indexed = err == nil || sqlerr.From(err).Code != pgerrcode.DuplicateTable
		return err
	})
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	for _, s := range r.activeSites() {
		if s.indexed {
			_ = s.Script(ctx, dropConcurrently(index)) // the first error is the one to report
		}
	}
	return err
}

func dropConcurrently(index definition.Part) string {
	return strings.Replace(index.Removal, "DROP INDEX", "DROP INDEX CONCURRENTLY", 1)
}
