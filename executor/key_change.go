package executor

import (
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A row goes to another target by DELETE and INSERT. Under READ COMMITTED, a writer that waited for it would find it
// deleted and skip it, although the new row may match too. So such writers wait before they take their snapshots:
//
//   - One that spans targets waits for the table's move locks.
//   - One on a single target can match the new row only if that is there too. It waits for a lock on the table there.
//
// The move locks are eight advisory locks on the table's first target. Writers share them all.
// A statement that moves rows from one target takes any one, so that several can run at once.
const (
	moveLocks = ` FROM (SELECT COALESCE(pg_catalog.pg_partition_root(t), t)::pg_catalog.oid::integer
			FROM CAST(pg_catalog.convert_from($1, 'UTF8') AS pg_catalog.regclass) t) family (root),
		pg_catalog.generate_series(x'6d6f7630'::integer, x'6d6f7637'::integer) slot`

	shareMoveLocks    = "SELECT pg_catalog.count(pg_catalog.pg_advisory_xact_lock_shared(slot, root)) > 0" + moveLocks
	tryShareMoveLocks = "SELECT pg_catalog.bool_and(pg_catalog.pg_try_advisory_xact_lock_shared(slot, root))" + moveLocks
	takeMoveLocks     = "SELECT pg_catalog.count(pg_catalog.pg_advisory_xact_lock(slot, root)) > 0" + moveLocks
	takeFirstMoveLock = takeMoveLocks + " WHERE slot = x'6d6f7630'::integer"
	tryAnyMoveLock    = "SELECT EXISTS (SELECT" + moveLocks + " WHERE pg_catalog.pg_try_advisory_xact_lock(slot, root))"
)

// lockMoves runs one of the queries above, and reports whether it got its locks.
func (e *execution) lockMoves(t *planner.Table, query string) (bool, error) {
	conn, err := e.session.Conn(t.Candidates.Prefer(e.session.Layout.Up).Nth(0))
	if err != nil {
		return false, err
	}
	taken, err := conn.Call(query, []byte(quote.Ident(t.Name.Schema, t.Name.Object)))
	return err == nil && taken[0] != 0, err
}

// awaitKeyChanges keeps the rows that the statement may change or lock on several targets from moving between them.
// Above READ COMMITTED there is no need, since PostgreSQL raises 40001 for a row that was deleted meanwhile.
func (e *execution) awaitKeyChanges() error {
	for _, t := range e.query.Plan.Tables {
		if !t.FollowsRows() || !e.session.SnapshotPerStatement() || t.Needed(e).Len() < 2 {
			continue
		}
		query := shareMoveLocks
		if t.Source.Lock.GetWaitPolicy() == pg.LockWaitPolicy_LockWaitError {
			query = tryShareMoveLocks
		}
		e.session.OpenBlock()
		switch taken, err := e.lockMoves(t, query); {
		case err != nil:
			return err
		case !taken:
			return sqlerr.New(pgerrcode.LockNotAvailable,
				fmt.Sprintf("could not obtain lock on rows of %s, since another transaction is moving some to another target", t.Name),
				fmt.Sprintf("Try again, or give %s one value in WHERE.", t.Key))
		}
	}
	return nil
}

// changeKeys runs an UPDATE of a distribution key that spans targets.
func (e *execution) changeKeys(change *planner.KeyChange) (Rows, error) {
	s, original := e.session, e.query
	from, to := change.Targets(e)
	if e.err != nil {
		return nil, e.err
	}
	both, alone := from.Intersect(to), !s.InBlock()
	s.OpenBlock()
	if err := s.TakeSnapshots(); err != nil {
		return nil, err
	}
	if alone && from.Len() > 1 {
		if err := e.serializeWrite(&planner.Write{Table: change.Table}); err != nil {
			return nil, err
		}
	}
	if original.InPlace != nil && !both.Empty() {
		if rows, handled, err := e.tryInPlace(); handled {
			return rows, err
		}
	}
	if original.Restated == nil {
		return nil, original.Plan.Refusal
	}
	if err := e.excludeWriters(change.Table, from, both); err != nil {
		return nil, err
	}
	if err := e.switchTo(original.Restated); err != nil {
		return nil, err
	}
	return e.dispatch()
}

// tryInPlace runs the UPDATE on the assumption that no key changes. If one would, it undoes that, and handled is false.
func (e *execution) tryInPlace() (rows Rows, handled bool, err error) {
	attempt := e.newExecution(e.st, e.Options)
	attempt.catalogFacts, attempt.maySeeRole = e.catalogFacts, e.maySeeRole
	attempt.Page = max(attempt.Page, maxPage) // so that the connections are free before RETURNING is read
	_, err = e.session.Attempt(func() (err error) {
		if err = attempt.switchTo(e.query.InPlace); err == nil {
			rows, err = attempt.dispatch()
		}
		return err
	}, func(err error) bool {
		report := sqlerr.From(err)
		return report.Code == pgerrcode.UndefinedObject && strings.Contains(report.Message, planner.KeyChanged)
	})
	if rows == nil || err != nil {
		attempt.release()
		return nil, err != nil, err
	}
	return rows, true, nil
}

// excludeWriters takes the locks of a statement that deletes rows on some targets, and may insert them again on some of those.
func (e *execution) excludeWriters(t *planner.Table, from, again mapping.Set) (err error) {
	if from.Len() > 1 { // its own DELETE will need to share them all
		_, err = e.lockMoves(t, takeMoveLocks)
	} else if taken, tryErr := e.lockMoves(t, tryAnyMoveLock); tryErr != nil {
		return tryErr
	} else if !taken {
		_, err = e.lockMoves(t, takeFirstMoveLock)
	}
	if err != nil {
		return err
	}
	locks := map[mapping.Database][]ddl.Lock{}
	for db := range again.All() {
		locks[db] = []ddl.Lock{{Table: t.Name, Mode: "EXCLUSIVE"}}
	}
	if err := e.session.LockTogether(locks); err != nil {
		return err
	}
	for db := range again.All() {
		conn, err := e.session.Conn(db)
		if err == nil {
			err = conn.Do(backend.Command("LOCK " + quote.Ident(t.Name.Schema, t.Name.Object) + " IN EXCLUSIVE MODE"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
