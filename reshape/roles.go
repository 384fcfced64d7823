package reshape

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// EnsureRole gives a target one of home's roles, with its password verifier, attributes and groups,
// or brings those up to date. It never alters a role that a router of this home did not create.
// If the router may not read the verifier, it takes the one that newVerifier gives, unless that is empty.
func EnsureRole(ctx context.Context, w *watch.Watcher, db mapping.Database, role string, newVerifier func() (string, error)) error {
	snapshot := w.Snapshot()
	if !snapshot.Accepts(db) {
		return sqlerr.New(pgerrcode.InsufficientPrivilege, fmt.Sprintf("role %q cannot be copied to a target that accepts no schema", role),
			"On the target, call shunt.accept_mapping.")
	}
	roles, err := committedRoles(ctx, w, []string{role})
	if err != nil {
		return err
	}
	if roles, err = withVerifier(roles, role, newVerifier); err != nil {
		return err
	}
	return w.With(ctx, db, func(conn *pgconn.PgConn) error {
		_, err := putRoles(ctx, &link.Link{Name: snapshot.DatabaseName(db), Conn: conn}, roles, snapshot.RouterID)
		return err
	})
}

// withVerifier fills in a role's verifier in what describeRoles gave, if that could not read it.
func withVerifier(roles json.RawMessage, role string, newVerifier func() (string, error)) (json.RawMessage, error) {
	var described []map[string]json.RawMessage
	if err := json.Unmarshal(roles, &described); err != nil {
		return nil, err
	}
	for _, each := range described {
		var name string
		if json.Unmarshal(each["name"], &name) != nil || name != role || string(each["verifier"]) != "null" {
			continue
		}
		verifier, err := newVerifier()
		if err != nil || verifier == "" {
			return roles, err
		}
		each["verifier"] = json.RawMessage(query.JSON(verifier))
	}
	return json.Marshal(described)
}

// copyRoles commits on each site the roles that its definitions name. The sites take
// turns, outside their transactions, because two targets may share a server and so its roles.
func (c *change) copyRoles(ctx context.Context) error {
	for _, s := range c.activeSites() {
		var names []string
		for _, o := range slices.Concat(append(s.extras, s.objects)...) {
			names = append(names, o.Roles()...)
		}
		slices.Sort(names)
		if names = slices.Compact(names); len(names) == 0 {
			continue
		}
		// The router's login is the likelier to read verifiers, and only the caller sees the roles that it has just made.
		committed, err := committedRoles(ctx, c.watcher, names)
		if err != nil {
			return err
		}
		current, err := describeRoles(ctx, c.home.Link, names)
		if err != nil {
			return err
		}
		for _, roles := range []json.RawMessage{committed, current} {
			incomplete, err := putRoles(ctx, s.Link, roles, c.plan.layout.RouterID)
			if err != nil {
				return err
			}
			for _, role := range incomplete {
				c.warning(fmt.Sprintf("role %q was created on %s without a password, because the router may not read pg_authid at home", role, s),
					"It gets one there when it first uses that target through the router.")
			}
		}
	}
	return nil
}

func committedRoles(ctx context.Context, w *watch.Watcher, names []string) (roles json.RawMessage, err error) {
	err = w.With(ctx, mapping.Home, func(conn *pgconn.PgConn) error {
		roles, err = describeRoles(ctx, &link.Link{Name: link.Home, Conn: conn}, names)
		return err
	})
	if ctx.Err() != nil {
		return nil, link.ErrCanceled()
	}
	return roles, err
}

func describeRoles(ctx context.Context, home *link.Link, names []string) (json.RawMessage, error) {
	return link.Value[json.RawMessage](ctx, home, "SELECT shunt.describe_roles($1)", query.JSON(names))
}

// putRoles returns the roles that it created without their passwords.
func putRoles(ctx context.Context, target *link.Link, roles json.RawMessage, routerID string) ([]string, error) {
	return link.Value[[]string](ctx, target, "SELECT shunt.copy_roles($1, $2)", string(roles), routerID)
}
