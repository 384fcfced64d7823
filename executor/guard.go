package executor

import (
	"fmt"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Code at home can do two things behind the router's back that the twins' guards cannot stop: set a sequence that
// a target owns, and alter a twin. A statement whose code may do either is checked once it has run, before it commits.

// runGuarded is run, with those checks.
func (e *execution) runGuarded() (Rows, error) {
	x, effects := e.Executor, &e.st.Program.Effects
	if fetch, ok := e.st.Program.Action.(*compiler.Fetch); ok && e.cursors[fetch.Name] != nil {
		effects = e.cursors[fetch.Name].effects
	}
	if !effects.Traces.Has(catalog.SetsSequences|catalog.AltersTables) || effects.ChangesLayout || len(e.session.Layout.Relations) == 0 {
		return e.run()
	}
	var checks []func() error
	if effects.Traces.Has(catalog.SetsSequences) {
		x.uncheckedSequences = true
		checks = append(checks, x.checkSequenceCopies)
	}
	if !effects.Traces.Has(catalog.EndsTransactions) { // else it commits by itself
		e.session.OpenBlock()
		if effects.Traces.Has(catalog.AltersTables) {
			checks = append(checks, x.checkTwins)
		}
	}
	rows, err := e.run()
	if err != nil {
		return nil, err
	}
	return &checkedRows{Rows: rows, session: x.session, checks: checks}, nil
}

// checkedRows runs some checks after the last row, if the statement has reached home.
type checkedRows struct {
	Rows
	session *session.Session
	checks  []func() error
}

func (c *checkedRows) Next() (wire.Frame, error) {
	frame, err := c.Rows.Next()
	if frame != nil || err != nil || !c.session.Enlisted().Has(mapping.Home) {
		return frame, err
	}
	for _, check := range c.checks {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// lockedForDDL lists the relations that the transaction can have altered, since that takes more than a writer's lock.
const lockedForDDL = `
	SELECT pg_catalog.convert_to(pg_catalog.json_agg(pg_catalog.json_build_object(
		'schema', n.nspname, 'object', c.relname, 'signature', shunt.signature(c.oid), 'guards', shunt.guard_count(c.oid)
	))::pg_catalog.text, 'UTF8')
	FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) c.relnamespace
	WHERE c.relkind OPERATOR(pg_catalog.=) ANY ('{r,p,v}') AND c.oid OPERATOR(pg_catalog.=) ANY (
		SELECT relation FROM pg_catalog.pg_locks
		WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid()
		AND mode OPERATOR(pg_catalog.<>) ALL ('{AccessShareLock,RowShareLock,RowExclusiveLock}'))`

type lockedRelation struct {
	mapping.Name
	Signature string
	Guards    int
}

// isAlteredTwin reports whether r is a twin that no longer agrees with its targets, in its definition or in its name.
func (r lockedRelation) isAlteredTwin(layout *mapping.Snapshot) bool {
	const allGuards = 2
	if placed := layout.Relations[r.Name]; placed != nil {
		return placed.Signature != "" && placed.Signature != r.Signature
	}
	return r.Guards == allGuards
}

// checkTwins fails a statement whose code has altered a twin. If that committed, the table would be refused until it was repaired.
func (x *Executor) checkTwins() error {
	s := x.session
	locked, err := session.Ask[[]lockedRelation](s, lockedForDDL)
	if err != nil || locked == nil {
		return err
	}
	if err := s.RefreshLayout(); err != nil { // another router may have changed one before it was locked
		return err
	}
	for _, r := range locked {
		if r.isAlteredTwin(s.Layout) {
			return sqlerr.Unsupported(fmt.Sprintf("a function or DO block cannot alter %s, since its targets would not follow", r.Name),
				`Send the DDL as statements of its own, as psql's \gexec does.`)
		}
	}
	return nil
}
