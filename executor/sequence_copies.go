package executor

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// One database owns a sequence. The others' copies are retired: they stand at their last value, so that nextval fails.

const retireRevived = "SELECT shunt.retire_revived()"

// runGuardingSequences runs a statement, which fails if it has set home's retired copy of a target's sequence.
// PostgreSQL has no hook in setval, and a narrower range would show in dumps, so the copies are checked afterwards.
func (e *execution) runGuardingSequences() (Rows, error) {
	effects := &e.st.Program.Effects
	if fetch, ok := e.st.Program.Action.(*compiler.Fetch); ok && e.cursors[fetch.Name] != nil {
		effects = e.cursors[fetch.Name].effects
	}
	if !effects.Traces.Has(catalog.SetsSequences) || effects.ChangesLayout || len(e.session.Layout.Relations) == 0 {
		return e.run()
	}
	if !effects.Traces.Has(catalog.EndsTransactions) {
		e.session.OpenBlock()
	}
	x := e.Executor
	x.uncheckedSequences = true
	rows, err := e.run()
	if err != nil {
		return nil, err
	}
	return &sequenceGuard{rows, x}, nil
}

type sequenceGuard struct {
	Rows
	executor *Executor
}

func (g *sequenceGuard) Next() (wire.Frame, error) {
	x := g.executor
	frame, err := g.Rows.Next()
	if frame != nil || err != nil || !x.session.Enlisted().Has(mapping.Home) {
		return frame, err
	}
	return nil, x.session.Consult(func(conn *pool.Conn) error {
		names, err := conn.Call(retireRevived)
		if x.uncheckedSequences = err != nil; err != nil || len(names) == 0 {
			return err
		}
		return sqlerr.Unsupported(fmt.Sprintf("a sequence that is on a target cannot be set at home: %s", names),
			"Send ALTER SEQUENCE, or SELECT setval with a constant name, as a statement of its own.")
	})
}

// retireAfterFailure checks the copies after a statement that failed, since no rollback undoes setval.
// It uses the router's own connection, as the session's may be canceled or in a failed transaction.
func (x *Executor) retireAfterFailure() {
	if !x.uncheckedSequences {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	err := x.session.Watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) error { return home.Exec(ctx, retireRevived).Close() })
	x.uncheckedSequences = err != nil
}

var quotedName = regexp.MustCompile(`"(.+)"`)

// explainRetired replaces the error that nextval gives on a retired copy, which says that the sequence has run out.
func (x *Executor) explainRetired(db mapping.Database, err error) error {
	report := *sqlerr.From(err)
	if report.Code != pgerrcode.SequenceGeneratorLimitExceeded {
		return err
	}
	quoted := quotedName.FindStringSubmatch(report.Message)
	if quoted == nil {
		return err
	}
	layout, owner := x.session.Layout, mapping.Home
	for name, r := range layout.Relations {
		if name.Object == quoted[1] && !r.Copies.Empty() && (owner == mapping.Home || r.Copies.Has(db)) {
			owner = r.Copies.Nth(0)
		}
	}
	if owner == db {
		return err
	}
	report.Code = pgerrcode.FeatureNotSupported
	report.Message = fmt.Sprintf("sequence %q is kept by %s, and this statement draws from it on %s",
		quoted[1], layout.DatabaseName(owner), layout.DatabaseName(db))
	report.Hint = "Call nextval in the statement itself, with the sequence's name as a constant."
	return &report
}

// drewFromRetired reports whether an error may come of nextval on a retired copy, whether or not it has been explained.
func drewFromRetired(err error) bool { return sqlerr.From(err).Routine == "nextval_internal" }
