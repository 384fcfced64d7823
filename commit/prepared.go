package commit

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A commitState is what one database has of commits under way.
type commitState struct {
	// Mark is the database's mark, or zero while a commit is under way.
	Mark     int64
	Prepared []prepared
}

type prepared struct {
	Name, Role string
	// Overdue is true once a live router would usually have finished it.
	Overdue bool
	id      id
}

func readCommitState(ctx context.Context, conn *pgconn.PgConn, layout *mapping.Snapshot) (commitState, error) {
	prefix := namePrefix(layout)
	s, err := query.Value[commitState](ctx, conn, "SELECT shunt.survey($1)", prefix)
	ours := s.Prepared[:0]
	for _, p := range s.Prepared {
		if p.id.UnmarshalText([]byte(strings.TrimPrefix(p.Name, prefix))) == nil {
			ours = append(ours, p)
		}
	}
	s.Prepared = ours
	return s, err
}

// observeCommitState is readCommitState, and remembers the mark.
func (c *Coordinator) observeCommitState(
	ctx context.Context, db mapping.Database, conn *pgconn.PgConn, layout *mapping.Snapshot,
) (commitState, error) {
	s, err := readCommitState(ctx, conn, layout)
	c.marks.observe(db, s.Mark)
	return s, err
}

// verdicts says of each commit whose outcome is fixed whether it commits.
func (c *Coordinator) verdicts(ctx context.Context, home *pgconn.PgConn, found []prepared) (map[id]bool, error) {
	ids, abandoned := []id{}, []id{}
	for _, p := range found {
		ids = append(ids, p.id)
		if c.journal.abandoned(p.id) {
			abandoned = append(abandoned, p.id)
		}
	}
	return query.Value[map[id]bool](ctx, home, "SELECT shunt.verdicts($1, $2)", query.JSON(ids), query.JSON(abandoned))
}

func endStatement(name string, commits bool) string {
	if commits {
		return "COMMIT PREPARED " + quote.Literal(name)
	}
	return "ROLLBACK PREPARED " + quote.Literal(name)
}

// finishedAlready reports whether ending a prepared transaction failed because another router had done so.
func finishedAlready(err error) bool { return sqlerr.From(err).Code == pgerrcode.UndefinedObject }

// finish ends a prepared transaction, as the role that prepared it.
func (p prepared) finish(ctx context.Context, conn *pgconn.PgConn, commits bool) error {
	if err := query.Script(ctx, conn, "SET ROLE "+quote.Ident(p.Role)); err != nil {
		return err
	}
	err := query.Script(ctx, conn, endStatement(p.Name, commits))
	for err != nil && sqlerr.From(err).Code == pgerrcode.ObjectNotInPrerequisiteState {
		time.Sleep(busyInterval)
		err = query.Script(ctx, conn, endStatement(p.Name, commits))
	}
	if query.Script(ctx, conn, "RESET ROLE") != nil {
		housekeeping.Disconnect(conn)
	}
	if err != nil && !finishedAlready(err) {
		return err
	}
	return nil
}

// finishNow ends a prepared transaction whose outcome is known, if the target still has it.
func (c *Coordinator) finishNow(db mapping.Database, name string, commits bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	return c.watcher.With(ctx, db, func(conn *pgconn.PgConn) error {
		s, err := readCommitState(ctx, conn, c.watcher.Snapshot())
		if i := slices.IndexFunc(s.Prepared, func(p prepared) bool { return p.Name == name }); i >= 0 {
			return s.Prepared[i].finish(ctx, conn, commits)
		}
		return err
	})
}
