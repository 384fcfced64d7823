package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A leftover is a table on a target that does not serve, or has only just begun to.
type leftover struct {
	mapping.Name
	Token  string
	Staged bool
	Keys   []struct{ Name, Parent string }
	// state is empty if no change that brought it in has committed.
	state mapping.State
}

func (l leftover) table() string { return definition.RelationID(l.Name).SQL() }

// dead reports whether its rows are nobody's, unless a user has added some.
func (l leftover) dead() bool {
	return l.state == mapping.Stale || l.state == mapping.Moved || l.state == "" && l.Staged
}

type leftovers []leftover

const heldSQL = `
	SELECT jsonb_agg(shunt.name_of(relation) || jsonb_build_object('token', token, 'staged', staged_by IS NOT NULL, 'keys', (
		SELECT jsonb_agg(jsonb_build_object('name', conname, 'parent', confrelid::regclass))
		FROM pg_constraint WHERE (conrelid, contype, conparentid) = (relation, 'f', 0))))
	FROM shunt.held WHERE router_id = $1`

// findLeftovers knows a table by its token, which a rename leaves alone.
func (c *change) findLeftovers(ctx context.Context, s *site, layout *mapping.Layout) (leftovers, error) {
	held, err := link.Value[leftovers](ctx, s.Link, heldSQL, layout.RouterID)
	states := map[string]mapping.State{}
	for _, p := range layout.Placements {
		for _, h := range p.Holders {
			states[h.Token] = h.State
		}
	}
	for i := range held {
		held[i].state = states[held[i].Token]
	}
	return slices.DeleteFunc(held, func(l leftover) bool { return !l.dead() && !l.Staged || !slices.Contains(s.accepted, l.Schema) }), err
}

// confirm returns a script that records which staged tables have come to serve.
func (left leftovers) confirm() (script string) {
	for _, l := range left {
		if !l.dead() {
			script += "UPDATE shunt.holding SET staged_by = NULL WHERE relation = " + quote.Literal(l.table()) + "::regclass;"
		}
	}
	return script
}

// deadKeys returns a script that drops the dead tables' foreign keys, which would keep rows from being deleted in those that serve.
func (left leftovers) deadKeys() (script string) {
	for _, l := range left {
		for i := 0; l.dead() && i < len(l.Keys); i++ {
			script += fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT %s;", l.table(), quote.Ident(l.Keys[i].Name))
		}
	}
	return script
}

// locks returns those that tidying the dead tables takes.
func (left leftovers) locks() []lock {
	locks := []lock{}
	for _, l := range left {
		if !l.dead() {
			continue
		}
		locks = append(locks, lock{Relation: l.table(), Readers: true})
		for _, key := range l.Keys {
			locks = append(locks, lock{Relation: key.Parent, Readers: true})
		}
	}
	return locks
}

// empty truncates the tables whose rows have moved, and those that have only what a failed change loaded.
func (s *sweep) empty(ctx context.Context, t *site, left leftovers) error {
	var tables []string
	for _, l := range left {
		abandoned := l.state == "" && l.Staged
		if abandoned {
			found, err := link.Value[*contents](ctx, t.Link, "SELECT shunt.inspect(to_regclass($1), $2)", l.table(), s.Layout.RouterID)
			if err != nil {
				return err
			}
			abandoned = found != nil && found.StagedRows && !found.OtherRows
		}
		if abandoned || l.state == mapping.Moved {
			tables = append(tables, l.table())
		}
	}
	if tables == nil {
		return nil
	}
	// Marked as staged, a table stays disposable once home has forgotten it.
	err := s.visit(ctx, t, func() error {
		return t.Exec(ctx, `
			WITH emptied AS (SELECT ARRAY(SELECT jsonb_array_elements_text($1))::regclass[] AS tables),
			     marked AS (UPDATE shunt.holding SET staged_by = pg_current_xact_id()::xid FROM emptied WHERE relation = ANY (tables))
			SELECT shunt.empty_tables(tables) FROM emptied`, query.JSON(tables))
	})
	if err != nil && sqlerr.From(err).Code == pgerrcode.FeatureNotSupported {
		s.warning(fmt.Sprintf("%s keeps rows that no longer serve, since a table of its own refers to them: %s", t, sqlerr.From(err).Detail),
			"Empty the tables there once that foreign key is gone.")
		return nil
	}
	return err
}
