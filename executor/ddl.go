package executor

import (
	"cmp"
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/reshape/follow"
	"github.com/pgshunt/pgshunt/session"
)

// resolveNames asks home what a statement's names mean. It returns nil if there is no target for them to concern.
func (e *execution) resolveNames(q *ddl.Question) (*ddl.Resolution, error) {
	if len(e.session.Layout.Targets) == 0 {
		return nil, nil
	}
	resolved, err := session.Ask[*ddl.Resolution](e.session, "SELECT shunt.survey_names($1)", backend.JSON(q))
	if err != nil {
		return nil, err
	}
	return resolved, e.refuseTablesInUse(resolved)
}

// resolveAfterMoves is resolveNames, once any move of the statement's tables has ended.
// If the DDL queued for the tables' locks instead, all their users would queue behind it.
func (e *execution) resolveAfterMoves(d *ddl.Definition) (*ddl.Resolution, error) {
	resolved, err := e.resolveNames(&d.Question)
	if err != nil || resolved == nil || !resolved.Moving {
		return resolved, err
	}
	if err := e.session.TakeDDLTurn(); err != nil {
		return nil, err
	}
	if err := e.session.RefreshLayout(); err != nil {
		return nil, err
	}
	return e.resolveNames(&d.Question)
}

// defineAtHome runs DDL that concerns no target. It fails if one of its tables was placed on a target while it waited for the lock.
func (e *execution) defineAtHome(resolved *ddl.Resolution, atHome func() (Rows, error)) (Rows, error) {
	s, before := e.session, e.session.Layout
	if !slices.ContainsFunc(resolved.Relations, func(r ddl.Relation) bool { return r.Table != mapping.Name{} }) {
		return atHome()
	}
	s.OpenBlock()
	rows, err := discardRows(atHome())
	if err != nil {
		return nil, err
	}
	var now *mapping.Snapshot
	if s.SnapshotPerStatement() {
		err = s.RefreshLayout()
		now = s.Layout
	} else {
		now, err = s.Watcher.Refresh(s.Context())
	}
	hasLeft := func(r ddl.Relation) bool { return before.Relations[r.Table] == nil && now.Relations[r.Table] != nil }
	if err == nil && slices.ContainsFunc(resolved.Relations, hasLeft) {
		err = errLayoutChanged
	}
	return rows, err
}

// define runs DDL. atHome runs the client's own statement there.
func (e *execution) define(d *ddl.Definition, atHome func() (Rows, error)) (rows Rows, err error) {
	s := e.session
	var resolved *ddl.Resolution
	if d.Reach != ddl.Nothing {
		if resolved, err = e.resolveAfterMoves(d); err != nil {
			return nil, err
		}
	}
	if d.Roles {
		s.NoteRoleChange()
	}
	if d.Like && len(s.Layout.Relations) > 0 {
		s.OpenBlock()
		atHome = droppingCopiedGuards(e.Executor, atHome)
	}
	// In a block, home refuses a statement that must stand alone.
	if resolved == nil || d.Standalone && (s.InBlock() || !d.Concerns(resolved)) {
		return atHome()
	}
	if !d.Concerns(resolved) {
		return e.defineAtHome(resolved, atHome)
	}

	statement := follow.Statement{Definition: d, Resolution: resolved}
	if d.Standalone && d.Refusal == nil {
		if err := follow.Concurrently(s.Context(), s, statement); err != nil {
			return nil, cmp.Or(s.Canceled(), err)
		}
		atHome = func() (Rows, error) { return e.otherTextAtHome(d.Blocking) }
	}
	s.OpenBlock()
	if locks := d.Locks(resolved); locks != nil && !d.Standalone && d.Refusal == nil {
		if err := s.TakeDDLTurn(); err != nil {
			return nil, err
		}
		if err := e.lockAhead(locks, rowsAndTwins); err != nil {
			return nil, err
		}
	}
	err = s.Redefine(statement, func() (err error) {
		rows, err = discardRows(atHome())
		return err
	})
	return rows, err
}

// A lockScope says whether a placed table's twin is locked too.
type lockScope uint8

const (
	rowsOnly lockScope = iota
	rowsAndTwins
)

// lockAhead takes a statement's locks before it runs, in the databases that have the tables' rows.
// It skips a target that is down or refuses the table; the statement itself then reports that.
func (e *execution) lockAhead(locks []ddl.Lock, scope lockScope) error {
	layout, shares := e.session.Layout, map[mapping.Database][]ddl.Lock{}
	for _, lock := range locks {
		placed := planner.Placed(layout, lock.Table)
		if placed == nil || scope == rowsAndTwins {
			shares[mapping.Home] = append(shares[mapping.Home], lock)
		}
		if placed == nil {
			continue
		}
		for db := range placed.Targets().Intersect(layout.Accepting[lock.Table.Schema]).Intersect(layout.Up).All() {
			shares[db] = append(shares[db], lock)
		}
	}
	return e.session.LockTogether(shares)
}

// droppingCopiedGuards wraps CREATE TABLE ... LIKE, which copies a twin's guards to the new table.
func droppingCopiedGuards(x *Executor, create func() (Rows, error)) func() (Rows, error) {
	return func() (Rows, error) {
		rows, err := discardRows(create())
		if err != nil {
			return nil, err
		}
		return rows, x.session.Held(mapping.Home).Do(backend.Command("SELECT shunt.drop_copied_guards()"))
	}
}

// otherTextAtHome runs another text in the place of the client's.
func (e *execution) otherTextAtHome(sql string) (Rows, error) {
	if err := e.requireEncodable(sql); err != nil {
		return nil, err
	}
	return e.runOn(mapping.Home, backend.Command(sql), routerText)
}

func (x *Executor) requireEncodable(sql string) error {
	if !x.session.Charset().Has(sql) {
		return charset.ErrUntranslatable
	}
	return nil
}
