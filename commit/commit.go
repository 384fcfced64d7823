package commit

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Transaction is open on several databases, each of which it has written to.
type Transaction struct {
	Layout  *mapping.Snapshot
	Writers mapping.Set
	Conn    func(mapping.Database) *pool.Conn
	Warn    func(*pgconn.PgError)
}

// A twoPhase is one run of the protocol.
type twoPhase struct {
	*Coordinator
	Transaction
	id      id
	targets mapping.Set
}

// Commit commits a transaction on all of its databases or on none. If it fails, the caller must roll back
// what is still open. Only an error with SQLSTATE 08007 leaves the outcome unknown.
func (c *Coordinator) Commit(ctx context.Context, tx Transaction) (err error) {
	defer func() { c.counters.addOutcome(err) }()
	t := twoPhase{Coordinator: c, Transaction: tx, targets: tx.Writers.Without(mapping.Home)}
	if tx.Writers.Has(mapping.Home) {
		if t.id, err = t.propose(); err != nil {
			return err
		}
		return t.run(t.commitHome)
	}
	if t.id, err = c.journal.begin(ctx); err != nil {
		return err
	}
	defer c.journal.end(t.id)
	return t.run(func() error { return c.journal.record(t.id, t.targets) })
}

func (t *twoPhase) run(decide func() error) error {
	ready, err := t.prepare()
	if err == nil {
		err = decide()
		if err != nil && sqlerr.From(err).Code == pgerrcode.TransactionResolutionUnknown {
			for db := range ready.All() {
				t.leaveToRecovery(db)
			}
			return err
		}
	}
	t.finishPrepared(ready, err == nil)
	return err
}

// propose makes home's open transaction the owner. Its deferred checks run now, so that its COMMIT waits for no row.
func (t *twoPhase) propose() (id, error) {
	home := t.Conn(mapping.Home)
	home.Queue("SET CONSTRAINTS ALL IMMEDIATE")
	owner, err := home.Call("SELECT shunt.propose($1)", []byte(arrayOf(t.targets)))
	if err != nil {
		return id{}, err
	}
	return id{owner: int64(binary.BigEndian.Uint64(owner))}, nil
}

func (t *twoPhase) commitHome() error {
	home := t.Conn(mapping.Home)
	home.QueueCall("SELECT shunt.pass_gate()")
	err := home.Do(backend.Command("COMMIT"))
	if home.Broken() != nil {
		return InDoubt(err)
	}
	return err
}

// prepare returns the targets that are known to have prepared, and the first error of the others.
func (t *twoPhase) prepare() (ready mapping.Set, first error) {
	for db := range t.targets.All() {
		conn := t.Conn(db)
		conn.QueueCall("SELECT shunt.join_commit($1)", []byte(t.Layout.Targets[db].Config.User))
		_ = conn.Send(backend.Command("PREPARE TRANSACTION " + quote.Literal(t.nameOn(db)))) // Drain repeats the error
	}
	for db := range t.targets.All() {
		if err := t.Conn(db).Drain(); err != nil {
			first = cmp.Or(first, explainRefusal(err, t.Layout.DatabaseName(db)))
		} else {
			ready = ready.With(db)
		}
	}
	return ready, first
}

func (t *twoPhase) nameOn(db mapping.Database) string { return t.id.name(t.Layout, t.Conn(db).PID()) }

// finishPrepared ends the prepared transactions. The outcome is fixed by now, so what fails here is left to recovery.
func (t *twoPhase) finishPrepared(ready mapping.Set, commits bool) {
	for db := range ready.All() {
		_ = t.Conn(db).Send(backend.Command(endStatement(t.nameOn(db), commits))) // Drain repeats the error
	}
	for db := range ready.All() {
		err := t.Conn(db).Drain()
		if err == nil || finishedAlready(err) {
			continue
		}
		// The router's own login may get through, and it can take a role that SET LOCAL has given up.
		if err = t.finishNow(db, t.nameOn(db), commits); err == nil {
			continue
		}
		t.leaveToRecovery(db)
		if commits {
			t.Warn(warnUnfinished(t.Layout.DatabaseName(db), err))
		}
	}
}

// leaveToRecovery gives up on a prepared transaction. It closes the connection, since the transaction's name
// has that backend's process id, and its locks must not be taken for another client's.
func (t *twoPhase) leaveToRecovery(db mapping.Database) { t.Conn(db).Discard() }

// InDoubt says that a connection was lost while it may have been committing.
func InDoubt(cause error) error {
	lost := *sqlerr.From(cause)
	lost.Code = pgerrcode.TransactionResolutionUnknown
	lost.Hint = "The transaction may or may not have committed. Check before you repeat it."
	return &lost
}

// explainRefusal adds the target's name to an error of PREPARE TRANSACTION itself. Others, such as a deferred constraint's, pass unchanged.
func explainRefusal(err error, target string) error {
	report := *sqlerr.From(err)
	switch {
	case report.Routine == "MarkAsPreparing" && report.Code == pgerrcode.ObjectNotInPrerequisiteState:
		report.Hint = "On its server, run ALTER SYSTEM SET max_prepared_transactions to the value of max_connections, and restart it."
	case report.Routine == "MarkAsPreparing", report.SchemaName == "shunt":
	case report.Routine == "PreCommit_Portals":
		report.Hint = "Declare the cursor in a transaction of its own."
	default:
		return err
	}
	report.Message = fmt.Sprintf("target %q cannot take part in a commit that spans databases: %s", target, report.Message)
	report.Where = ""
	return &report
}

func warnUnfinished(target string, cause error) *pgconn.PgError {
	warning := sqlerr.Warning(pgerrcode.Warning, fmt.Sprintf("the transaction has committed, but target %q has yet to apply it", target),
		"Any router applies it as soon as the target answers.")
	warning.Detail = sqlerr.From(cause).Message
	return warning
}
