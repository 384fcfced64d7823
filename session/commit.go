package session

import (
	"cmp"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func (s *Session) commit() error {
	s.endAlignment()
	finish := s.requireCommitted
	if s.tx.block {
		finish = s.commitBlock
	}
	if err := finish(); err != nil {
		s.rollback()
		return err
	}
	s.end(doCommit)
	return nil
}

// requireCommitted checks that a lone statement has committed by itself, since what is still open is about to be rolled back.
func (s *Session) requireCommitted() error {
	for db := range s.tx.enlisted.All() {
		if s.links[db].conn.InTransaction() {
			return sqlerr.Unsupported("the statement left a transaction open on "+s.Layout.DatabaseName(db)+", which is rolled back",
				"Send BEGIN as a statement of its own.")
		}
	}
	return nil
}

// commitBlock commits the databases that were written, and only then lets go of the locks on those that were read.
func (s *Session) commitBlock() error {
	if !s.tx.changedTargets.Empty() { // after COMMIT, it cannot be told whether home or a target set a setting last
		if _, _, err := s.Scope(); err != nil {
			return err
		}
	}
	if err := s.checkNotEvicted(); err != nil {
		return err
	}
	writers, err := s.writers()
	readers := s.tx.enlisted.Minus(writers)
	switch {
	case err != nil:
	case s.tx.changesLayout:
		return s.commitLayout(writers, readers)
	case writers.Empty():
		return s.commitReaders()
	case writers.Len() > 1 && s.isolation() == serializable && !s.tx.ranDDL:
		err = s.errSerializable(writers)
	case writers.Len() > 1:
		err = s.Commits.Commit(s.ctx, commit.Transaction{Layout: s.Layout, Writers: writers, Conn: s.Held, Warn: s.client.Warn})
	default:
		if err = s.broadcast(writers, "COMMIT"); err != nil && s.Held(writers.Nth(0)).Broken() != nil {
			err = commit.InDoubt(err)
		}
	}
	if err == nil {
		_ = s.broadcast(readers, "COMMIT") // nothing there can be lost
	}
	return err
}

// commitReaders ends a transaction that wrote nothing. A database that has gone away since then takes nothing with it.
func (s *Session) commitReaders() error {
	if err := s.broadcast(s.tx.enlisted, "COMMIT"); err != nil && sqlerr.From(err).Code != pgerrcode.ConnectionFailure {
		return err
	}
	return nil
}

var errLayoutAndWrites = sqlerr.Unsupported("a transaction cannot both change the layout and write to a target",
	"Commit the writes first, and then call the procedures.")

func (s *Session) commitLayout(writers, readers mapping.Set) error {
	if writers.Len() > 1 {
		return errLayoutAndWrites
	}
	if err := s.broadcast(readers, "COMMIT"); err != nil {
		return err
	}
	use := &s.tx.layoutUse
	use.ticket.Return() // or the change would wait for its own transaction
	err := s.Held(mapping.Home).WithPgConn(func(home *pgconn.PgConn) error {
		if err := s.Replicas.Admit(s.ctx, home); err != nil {
			return err
		}
		return reshape.Commit(s.ctx, reshape.Transaction{
			Home: home, Notify: s.client.Warn, Repeatable: !use.unrepeatable, Settings: string(use.settings),
		}, s.Watcher)
	})
	if err == nil { // a cancel that came after the switch has not undone it
		return nil
	}
	return cmp.Or(s.Canceled(), err)
}

// writers returns the databases whose commit matters.
func (s *Session) writers() (mapping.Set, error) {
	tx := &s.tx
	for db := range tx.enlisted.All() {
		if err := s.Held(db).Broken(); err != nil {
			return mapping.Set{}, err
		}
	}
	if tx.enlisted.Len() == 1 {
		return tx.enlisted, nil
	}
	writers := tx.written.Union(tx.maybeWritten).Intersect(tx.enlisted)
	for db := range writers.Minus(tx.written).All() {
		if writers.Len() == 1 {
			break
		}
		wrote, err := s.Held(db).Call("SELECT pg_catalog.pg_current_xact_id_if_assigned()")
		if err != nil {
			return writers, err
		}
		if wrote == nil {
			writers = writers.Without(db)
		}
	}
	return writers, nil
}
