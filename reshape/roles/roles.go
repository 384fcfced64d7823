// Package roles copies home's roles to the targets, and keeps the copies up to date.
//
// It never alters a role that a router of this home did not create.
package roles

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Ensure gives a target one of home's roles, with its password verifier, attributes and groups,
// or brings those up to date. It never alters a role that a router of this home did not create.
// If the router may not read the verifier, it takes the one that newVerifier gives, unless that is empty.
func Ensure(ctx context.Context, w *watch.Watcher, db mapping.Database, role string, newVerifier func() (string, error)) error {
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

// Copy commits on a target the roles that some definitions name, as the transaction at home sees them.
// The target must be outside any transaction, because two targets may share a server and so its roles.
func Copy(ctx context.Context, w *watch.Watcher, home *link.Link, to *site.Site, objects []*definition.Object, warn link.Warn) error {
	names := namedBy(objects)
	if len(names) == 0 {
		return nil
	}
	// The router's login is the likelier to read verifiers, and only the caller sees the roles that it has just made.
	committed, err := committedRoles(ctx, w, names)
	if err != nil {
		return err
	}
	current, err := describeRoles(ctx, home, names)
	if err != nil {
		return err
	}
	for _, roles := range []json.RawMessage{committed, current} {
		incomplete, err := putRoles(ctx, to.Link, roles, to.RouterID)
		if err != nil {
			return err
		}
		for _, role := range incomplete {
			warn.Say(fmt.Sprintf("role %q was created on %s without a password, because the router may not read pg_authid at home",
				role, to),
				"It gets one there when it first uses that target through the router.")
		}
	}
	return nil
}

const absentRolesSQL = "SELECT jsonb_agg(name) FROM jsonb_array_elements_text($1) name WHERE name NOT IN (SELECT rolname FROM pg_roles)"

// Provide is Copy for a target that is in a client's transaction. It commits the missing roles on the housekeeping
// connection to db, the same target. One that home has yet to commit can do nothing until then.
func Provide(ctx context.Context, w *watch.Watcher, s *site.Site, db mapping.Database, objects []*definition.Object) error {
	missing, err := link.Value[[]string](ctx, s.Link, absentRolesSQL, query.JSON(namedBy(objects)))
	if err != nil || missing == nil {
		return err
	}
	roles, err := committedRoles(ctx, w, missing)
	if err != nil {
		return err
	}
	return w.With(ctx, db, func(conn *pgconn.PgConn) error {
		return (&link.Link{Name: s.Name, Conn: conn}).Exec(ctx, `
			SELECT shunt.copy_roles($1::jsonb || coalesce(jsonb_agg(shunt.inert_role(name)), '[]'), $3)
			FROM jsonb_array_elements_text($2) name
			WHERE NOT $1::jsonb @> jsonb_build_array(jsonb_build_object('name', name))`, string(roles), query.JSON(missing), s.RouterID)
	})
}

// OnlyOn returns the roles that a target has and home lacks.
func OnlyOn(ctx context.Context, target, home *link.Link) ([]string, error) {
	all, err := link.Value[[]string](ctx, target, "SELECT jsonb_agg(rolname) FROM pg_roles")
	if err != nil {
		return nil, err
	}
	return link.Value[[]string](ctx, home, absentRolesSQL, query.JSON(all))
}

// namedBy returns the roles that some definitions name, sorted. It is never nil.
func namedBy(objects []*definition.Object) []string {
	names := []string{}
	for _, o := range objects {
		names = append(names, o.Roles()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func committedRoles(ctx context.Context, w *watch.Watcher, names []string) (roles json.RawMessage, err error) {
	err = w.With(ctx, mapping.Home, func(conn *pgconn.PgConn) error {
		roles, err = describeRoles(ctx, &link.Link{Name: link.Home, Conn: conn}, names)
		return err
	})
	if ctx.Err() != nil {
		return nil, sqlerr.Canceled()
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
