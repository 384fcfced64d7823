package executor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// One database owns a sequence. The others' copies are retired: they stand at their last value, so that nextval fails.

const retireRevived = "SELECT shunt.retire_revived()"

// checkSequenceCopies fails a statement that has set home's retired copy of a target's sequence.
// PostgreSQL has no hook in setval, and a narrower range would show in dumps.
func (x *Executor) checkSequenceCopies() error {
	return x.session.Consult(func(conn *pool.Conn) error {
		names, err := conn.Call(retireRevived)
		x.uncheckedSequences = err != nil
		if err != nil || len(names) == 0 {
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
func (e *execution) explainRetired(db mapping.Database, err error) error {
	report := *sqlerr.From(err)
	if report.Code != pgerrcode.SequenceGeneratorLimitExceeded {
		return err
	}
	quoted := quotedName.FindStringSubmatch(report.Message)
	if quoted == nil {
		return err
	}
	// The error has no schema, and other schemas may have sequences of that name elsewhere.
	drawsAtOwner := func(c planner.SequenceChange) bool { return c.Name == quoted[1] && c.Owner.Has(db) }
	if slices.ContainsFunc(e.st.Program.Effects.SequenceChanges, drawsAtOwner) {
		return err
	}
	layout, owner := e.session.Layout, mapping.Home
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
