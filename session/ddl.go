package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/follow"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// announceTimeout bounds the work that follows the commit of DDL, which the client can no longer cancel.
const announceTimeout = 10 * time.Second

// redefinitions is what a transaction's DDL has done that the watcher cannot see until it commits.
type redefinitions struct {
	steps []redefinition
	roles bool
}

type redefinition struct {
	layout *mapping.Snapshot
	serial uint64 // orders it among the savepoints
}

// undo forgets what came after a savepoint.
func (r *redefinitions) undo(savepoint uint64) {
	r.steps = slices.DeleteFunc(r.steps, func(step redefinition) bool { return step.serial > savepoint })
}

// Borrow hands the transaction's connection to a database to code that speaks pgconn, until it is given back.
func (s *Session) Borrow(db mapping.Database) (*pgconn.PgConn, func(), error) {
	if db != mapping.Home && s.Layout.Targets[db] == nil {
		if err := s.reloadLayout(); err != nil {
			return nil, nil, err
		}
	}
	conn, err := s.Conn(db)
	if err != nil {
		return nil, nil, err
	}
	return conn.Borrow()
}

// Redefine calls run, which carries out DDL at home in a block, and makes the targets follow.
func (s *Session) Redefine(statement follow.Statement, run func() error) error {
	outcome, err := follow.Run(s.ctx, s, s.Watcher, s.client.Warn, statement, run)
	if err != nil || outcome == nil {
		return cmp.Or(s.Canceled(), err)
	}
	for db := range outcome.Written.All() {
		s.NoteWrite(db)
		s.MarkDirty(db) // a default or a constraint may run any code
	}
	layout, err := s.Layout.Following(outcome.Layout, outcome.Objects)
	if err != nil {
		return err
	}
	s.tx.redefined.steps = append(s.tx.redefined.steps, redefinition{layout, s.nextSerial()})
	s.SetLayout(s.Layout)
	return nil
}

// announce has all routers and targets learn of committed DDL before the client does.
func (s *Session) announce(r redefinitions) {
	if len(r.steps) == 0 && !r.roles {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), announceTimeout)
	defer cancel()
	if len(r.steps) > 0 {
		if err := s.Watcher.Announce(ctx); err != nil {
			s.warn(pgerrcode.Warning, "the definitions have changed, but a router has yet to read them: "+sqlerr.From(err).Message)
		}
	}
	if r.roles {
		const dropping = true // home has committed, so a role that it lacks is gone
		if err := roles.Follow(ctx, s.Watcher, dropping); err != nil {
			s.warn(pgerrcode.Warning, "the roles have changed at home, and a target has yet to follow: "+sqlerr.From(err).Message)
		}
	}
}
