package executor

import (
	"fmt"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/planner"
)

// takeCopyLocks makes the writers of a copied table take turns, so that all copies apply their writes in one order.
func (e *execution) takeCopyLocks() error {
	for _, lock := range e.query.Plan.CopyLocks {
		e.session.OpenBlock()
		if err := e.lockCopies(lock); err != nil {
			return err
		}
	}
	return nil
}

// lockCopies takes the lock of some copied tables, before the write's snapshots, and keeps it until the transaction ends.
// It has a key for each table, so that it still keeps others out when a foreign key comes or goes meanwhile.
func (e *execution) lockCopies(lock planner.CopyLock) error {
	if err := e.session.TakeSnapshots(); err != nil {
		return err
	}
	conn, err := e.session.Conn(lock.Database)
	if err != nil {
		return err
	}
	var keys []byte
	for _, oid := range lock.Tables {
		keys = fmt.Appendf(keys, ",%d", oid)
	}
	_, err = conn.Call(`SELECT pg_catalog.count(pg_catalog.pg_advisory_xact_lock(x'636f7079'::integer, key::pg_catalog.oid::integer))
		FROM pg_catalog.string_to_table($1, ',') key`, keys[1:])
	return err
}

// serializeWrite makes lone UPDATEs and DELETEs that span a table's targets run one after another. Two that each reached
// a different target first would deadlock. This lock cannot cause a deadlock itself, since they hold nothing yet.
func (e *execution) serializeWrite(w *planner.Write) error {
	if w == nil || w.Table.Distribution == nil || w.Table.Source.Query.Node.GetInsertStmt() != nil {
		return nil
	}
	conn, err := e.session.Conn(w.Table.Candidates.Prefer(e.session.Layout.Up).Nth(0))
	if err == nil {
		_, err = conn.Call("SELECT pg_catalog.pg_advisory_xact_lock(x'7475726e'::integer, $1)", backend.OID(w.Table.Source.Table.OID))
	}
	return err
}
