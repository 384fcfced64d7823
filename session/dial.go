package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Login opens connections as one client. That of the router itself has only Dial.
type Login struct {
	Key  login.Key
	Role string
	Dial func(ctx context.Context, base *pgconn.Config) (*pgconn.HijackedConn, error)
	// NewVerifier is that of login.Identity.
	NewVerifier func(ctx context.Context, home *pgconn.Config) (string, error)
}

// ErrNotSent wraps the failure to get a connection. Nothing of the statement has reached that database.
var ErrNotSent = errors.New("no connection")

// link returns the session's link to a database, with the pool's group for its present address.
func (s *Session) link(db mapping.Database) *link {
	if int(db) >= len(s.links) {
		s.mu.Lock()
		s.links = append(s.links, make([]link, int(db)+1-len(s.links))...)
		s.mu.Unlock()
	}
	l := &s.links[db]
	config, name := s.Home, "home"
	if db != mapping.Home {
		config = s.Layout.Targets[db].Config
	}
	if l.config != config {
		if db != mapping.Home {
			name = fmt.Sprintf("target %q", s.Layout.DatabaseName(db))
		}
		dial := s.dialer(s.login, db, s.Layout.DatabaseName(db), config)
		l.config = config
		l.group = s.Pool.Group(pool.Key{Database: config, Login: s.login.Key}, name, dial)
	}
	return l
}

// dialer returns how a login connects to a database.
func (c *Cluster) dialer(who Login, db mapping.Database, name string, config *pgconn.Config) pool.Dialer {
	return func(ctx context.Context) (*pgconn.HijackedConn, error) {
		conn, err := who.Dial(ctx, config)
		if err != nil && c.providesLogin(ctx, who, db, err) {
			conn, err = who.Dial(ctx, config)
		}
		switch refusal, refused := errors.AsType[*pgconn.PgError](err); {
		case err == nil:
			if db != mapping.Home {
				c.Commits.CatchUp(ctx, db)
			}
			return conn, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case refused && !pgerrcode.IsOperatorIntervention(refusal.Code):
			return nil, sqlerr.New(refusal.Code, fmt.Sprintf("%s refused the connection: %s", name, refusal.Message), refusal.Hint)
		}
		c.Watcher.ReportDown(db)
		return nil, errors.Join(ErrNotSent, mapping.ErrUnreachable(name, err))
	}
}

// providesLogin creates a login's role on a target that has refused it, and reports whether that worked.
// The role may have been created at home after the tables were placed.
func (c *Cluster) providesLogin(ctx context.Context, who Login, db mapping.Database, refusal error) bool {
	if db == mapping.Home || who.Role == "" || !pgerrcode.IsInvalidAuthorizationSpecification(sqlerr.From(refusal).Code) {
		return false
	}
	return roles.Ensure(ctx, c.Watcher, db, who.Role, func() (string, error) { return who.NewVerifier(ctx, c.Home) }) == nil
}

type targetRole struct {
	db   mapping.Database
	name string
}

// provideRoles makes sure that a target has the roles of SET ROLE and SET SESSION AUTHORIZATION.
// It may lack them if none of its tables names them.
func (s *Session) provideRoles(db mapping.Database, settings *guc.Settings) {
	if db == mapping.Home || s.login.Role == "" {
		return
	}
	for _, name := range [...]string{settings.Value("session_authorization"), settings.Value("role")} {
		if name == "none" || name == s.login.Role {
			continue
		}
		// If this fails and the role is missing, setting the role reports that.
		_, _ = s.providedRoles.get(s.Layout.Generation, targetRole{db, name}, func() (struct{}, error) {
			return struct{}{}, roles.Ensure(s.ctx, s.Watcher, db, name, func() (string, error) { return "", nil })
		})
	}
}
