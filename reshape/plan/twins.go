package plan

import (
	"context"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
)

// LookAtHome sets RowsAtHome.
func (m *Move) LookAtHome(ctx context.Context, home *link.Link) (err error) {
	m.RowsAtHome, err = link.Value[bool](ctx, home, "SELECT to_jsonb(EXISTS (SELECT FROM ONLY "+m.ID().SQL()+"))")
	return err
}

// GuardTwins empties and guards the tables that leave home, and frees those that return.
func (p *Plan) GuardTwins(ctx context.Context, home *link.Link) error {
	var twins []string
	var hasRows bool
	for _, m := range p.Tables() {
		if m.LeavesHome() {
			twins, hasRows = append(twins, m.ID().SQL()), hasRows || m.RowsAtHome
		} else if m.Homeward {
			if err := home.Exec(ctx, "SELECT shunt.drop_guards($1)", m.ID().SQL()); err != nil {
				return err
			}
		}
	}
	if hasRows {
		// All go together, since TRUNCATE refuses a table that even an empty one refers to.
		err := home.Exec(ctx, "SELECT shunt.empty_tables(ARRAY(SELECT jsonb_array_elements_text($1))::regclass[])", query.JSON(twins))
		if err != nil {
			return err
		}
	}
	if twins == nil {
		return nil
	}
	if !p.Layout.Enabled {
		p.warn.Say("routing is off, so the tables just placed cannot be reached yet", "Run CALL shunt.enable_routing().")
	}
	return home.Exec(ctx, "SELECT shunt.set_guards(twin::regclass) FROM jsonb_array_elements_text($1) twin", query.JSON(twins))
}
