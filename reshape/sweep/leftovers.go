package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/site"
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
func findLeftovers(ctx context.Context, t *site.Site, layout *mapping.Layout) (leftovers, error) {
	held, err := link.Value[leftovers](ctx, t.Link, heldSQL, layout.RouterID)
	states := map[string]mapping.State{}
	for _, p := range layout.Placements {
		for _, h := range p.Holders {
			states[h.Token] = h.State
		}
	}
	for i := range held {
		held[i].state = states[held[i].Token]
	}
	return slices.DeleteFunc(held, func(l leftover) bool { return !l.dead() && !l.Staged || !t.Accepts(l.Schema) }), err
}

// confirmSQL returns a script that records which staged tables have come to serve.
func (left leftovers) confirmSQL() string {
	var script strings.Builder
	for _, l := range left {
		if !l.dead() {
			fmt.Fprintf(&script, "UPDATE shunt.holding SET staged_by = NULL WHERE relation = %s::regclass;", quote.Literal(l.table()))
		}
	}
	return script.String()
}

// dropDeadKeysSQL returns a script that drops the dead tables' foreign keys, which would keep rows from being deleted in those that serve.
func (left leftovers) dropDeadKeysSQL() string {
	var script strings.Builder
	for _, l := range left {
		if !l.dead() {
			continue
		}
		for _, key := range l.Keys {
			fmt.Fprintf(&script, "ALTER TABLE %s DROP CONSTRAINT %s;", l.table(), quote.Ident(key.Name))
		}
	}
	return script.String()
}

// locks returns those that tidying the dead tables takes.
func (left leftovers) locks() []locks.Lock {
	wanted := []locks.Lock{}
	for _, l := range left {
		if !l.dead() {
			continue
		}
		wanted = append(wanted, locks.Lock{Relation: l.table(), Readers: true})
		for _, key := range l.Keys {
			wanted = append(wanted, locks.Lock{Relation: key.Parent, Readers: true})
		}
	}
	return wanted
}

// empty truncates the tables whose rows have moved, and those that have only what a failed change loaded.
func (p *pass) empty(ctx context.Context, t *site.Site, left leftovers) error {
	var tables []string
	for _, l := range left {
		abandoned := l.state == "" && l.Staged
		if abandoned {
			found, err := t.Inspect(ctx, definition.RelationID(l.Name))
			if err != nil {
				return err
			}
			abandoned = found[0] != nil && found[0].StagedRows && !found[0].OtherRows
		}
		if abandoned || l.state == mapping.Moved {
			tables = append(tables, l.table())
		}
	}
	if tables == nil {
		return nil
	}
	// Marked as staged, a table stays disposable once home has forgotten it.
	err := p.transact(ctx, t, func() error {
		return t.Exec(ctx, `
			WITH emptied AS (SELECT ARRAY(SELECT jsonb_array_elements_text($1))::regclass[] AS tables),
			     marked AS (UPDATE shunt.holding SET staged_by = pg_current_xact_id()::xid FROM emptied WHERE relation = ANY (tables))
			SELECT shunt.empty_tables(tables) FROM emptied`, query.JSON(tables))
	})
	if err != nil && sqlerr.From(err).Code == pgerrcode.FeatureNotSupported {
		p.Warn.Say(fmt.Sprintf("%s keeps rows that no longer serve, since a table of its own refers to them: %s",
			t, sqlerr.From(err).Detail),
			"Empty the tables there once that foreign key is gone.")
		return nil
	}
	return err
}

// emptyLeftovers empties the tables that no longer serve and that no user has asked to keep. They stay, with their fences.
// It gives way to whoever uses a table that they refer to, since the application would queue behind it.
func (p *pass) emptyLeftovers(ctx context.Context, t *site.Site) error {
	for start := time.Now(); ; {
		var left leftovers
		err := p.transact(ctx, t, func() (err error) {
			if left, err = findLeftovers(ctx, t, p.Layout); err != nil {
				return err
			}
			impatient := fmt.Sprintf("SET LOCAL lock_timeout = %d;", locks.Patience.Milliseconds())
			return t.Script(ctx, impatient+left.confirmSQL()+left.dropDeadKeysSQL())
		})
		if err == nil {
			err = p.empty(ctx, t, left)
		}
		if err == nil || !locks.Blocked(err) || time.Since(start) > p.Waiter.Timeout()+locks.IdleLimit/10 {
			return err
		}
		if _, err := p.Waiter.OldestBlocker(ctx, t.Link, left.locks(), time.Since(start)); err != nil {
			return err
		}
		if err := link.Sleep(ctx, 3*locks.Patience); err != nil {
			return err
		}
	}
}

// DropDeadKeys drops the foreign keys of a target's tables that no longer serve, which would keep a change from emptying others.
func DropDeadKeys(ctx context.Context, t *site.Site, layout *mapping.Layout) error {
	left, err := findLeftovers(ctx, t, layout)
	if err != nil {
		return err
	}
	return t.Script(ctx, left.dropDeadKeysSQL())
}
