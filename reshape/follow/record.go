package follow

import (
	"context"
	"slices"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

// recordChanges fences what an outdated router could write wrongly, and makes the twins and the layout agree with the targets.
func (f *follower) recordChanges(ctx context.Context) error {
	for _, m := range f.tables() {
		if err := f.fenceTable(ctx, m); err != nil {
			return err
		}
	}
	if err := f.plan.GuardTwins(ctx, f.home.Link); err != nil {
		return err
	}
	for _, m := range f.plan.Moves {
		if m.Kind == mapping.Table {
			if err := f.home.Exec(ctx, "SELECT shunt.keep_guards(shunt.find_relation($1, $2))", m.Schema, m.Object); err != nil {
				return err
			}
		}
		var err error
		switch {
		case !slices.Equal(m.To.Targets, m.From().Targets) || m.IsNew() && m.To.Targets != nil:
			err = f.home.Exec(ctx, "SELECT shunt.follow_holders($1, $2, $3, shunt.holders(nullif($4::jsonb, 'null'), true))",
				string(m.Kind), m.Schema, m.Object, query.JSON(f.relation(m).serving()))
		case m.Kind != mapping.Function && m.To.Targets != nil:
			err = f.home.Exec(ctx, "SELECT shunt.follow_signature($1, $2)", m.Schema, m.Object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serving returns the holders that serve an object after the statement.
func (m *relation) serving() (holders []mapping.Holder) {
	if m.To.Unmapped {
		return nil
	}
	for _, target := range m.To.Targets {
		holders = append(holders, mapping.Holder{Target: target, State: mapping.Current, Token: m.tokens[target]})
	}
	return holders
}

// fenceTable fences a new table, and one on several targets whose columns have changed, since a router computes its keys and defaults.
func (f *follower) fenceTable(ctx context.Context, m *relation) error {
	if !m.IsNew() && (!m.columnsChanged || len(m.sites) == 1) {
		return nil
	}
	if err := f.takeNumber(ctx); err != nil {
		return err
	}
	for _, s := range m.sites {
		err := s.Exec(ctx, "SELECT shunt.set_fence($1, $2), CASE WHEN $4 <> '' THEN shunt.hold_new($1, $3, $4) END",
			m.ID().SQL(), query.JSON(f.number), f.plan.Layout.RouterID, m.tokens[s.Name])
		if err != nil {
			return err
		}
	}
	return nil
}

// takeNumber makes the transaction a change of the layout, unless it is one already.
func (f *follower) takeNumber(ctx context.Context) (err error) {
	if f.number == 0 {
		f.number, err = link.Value[int64](ctx, f.home.Link, "SELECT shunt.own_change()")
	}
	return err
}
