package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
)

func (x *Executor) transaction(st *Statement, t *compiler.Transaction, opts Options, alone bool) (Rows, error) {
	s := x.session
	sql, tag := string(st.Text), t.Tag
	var err error
	switch t.Verb {
	case compiler.Begin:
		err = s.Begin(sql, t.Isolation)
	case compiler.Rollback:
		err = x.end(rollsBack, func() error { return s.Rollback(t.Chain) })
	case compiler.Commit:
		outcome, committed := commits, false
		if s.Failed() != nil {
			outcome = rollsBack
		}
		err = x.end(outcome, func() (err error) {
			committed, err = s.Commit(t.Chain)
			return err
		})
		if !committed {
			tag = "ROLLBACK"
		}
	case compiler.Savepoint:
		err = s.Savepoint(sql, t.Savepoint)
	case compiler.Release:
		err = s.Release(sql, t.Savepoint)
	case compiler.RollbackTo:
		var mark uint64
		if mark, err = s.RollbackTo(sql, t.Savepoint); err == nil {
			x.dropCursors(func(c *cursor) bool { return c.mark > mark })
			x.client.ClosePortals(mark)
		}
	case compiler.SetTransaction, compiler.SetConstraints:
		if err = s.Start(alone); err != nil {
			break
		}
		if !s.InBlock() { // home warns that it has no effect
			return x.newExecution(st, opts).textAtHome()
		}
		if t.Constraints != nil {
			err = s.SetConstraints(sql, t.Constraints, t.Deferred)
		} else {
			err = s.SetCharacteristics(sql, t.Verb == compiler.SetTransaction, t.Isolation)
		}
	}
	return tagOnly{[]byte(tag)}, err
}

func (e *execution) importSnapshot(action *compiler.ImportSnapshot) (Rows, error) {
	if !e.session.InBlock() { // home words the error
		return e.textAtHome()
	}
	return tagOnly{[]byte("SET")}, e.session.ImportSnapshots(action.Identifier)
}

// Sync commits an implicit transaction.
func (x *Executor) Sync() error {
	if s := x.session; len(x.cursors) > 0 && s.Status() == 'I' {
		return x.end(commits, s.Sync)
	}
	return x.session.Sync()
}

// Fail is called after any error, once the rows that met it are closed.
func (x *Executor) Fail() {
	if !x.session.HasSavepoint() {
		x.dropCursors(func(c *cursor) bool { return !c.kept })
	}
	x.session.Fail()
	x.retireAfterFailure()
}

// A txOutcome says how a transaction is expected to end.
type txOutcome uint8

const (
	commits txOutcome = iota
	rollsBack
)

// end calls finish, which ends the transaction, and closes its cursors. A commit keeps those WITH HOLD.
func (x *Executor) end(outcome txOutcome, finish func() error) error {
	x.dropCursors(func(c *cursor) bool { return !c.kept && (!c.Hold || outcome == rollsBack) })
	for _, c := range x.cursors {
		if c.scroller == nil {
			continue
		}
		if err := c.scroller.hold(); err != nil {
			x.dropCursors(func(c *cursor) bool { return !c.kept })
			const chain = false
			_ = x.session.Rollback(chain) // without AND CHAIN it cannot fail
			return err
		}
	}
	if err := finish(); err != nil {
		x.dropCursors(func(c *cursor) bool { return !c.kept })
		return err
	}
	for _, c := range x.cursors {
		c.kept = true
	}
	return nil
}

// Close frees what the session's cursors hold.
func (x *Executor) Close() { x.dropCursors(func(*cursor) bool { return true }) }
