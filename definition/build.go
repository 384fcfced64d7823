package definition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Build recreates a closure in a catalog's database, in two steps, so that rows can be loaded between them.
type Build struct {
	to      *Catalog
	objects []*Object
	created map[ID]bool

	// Skip leaves parts out. It may be nil.
	Skip func(Part) bool
	// Mirror holds the existing objects that must end with exactly the source's owner and grants.
	// Any other on a target only gains grants.
	Mirror map[ID]bool
	// Spare keeps grants that Mirror would revoke. It may be nil.
	Spare func(Part) bool
}

// NewBuild takes what Closure returned in another database.
func NewBuild(to *Catalog, objects []*Object) *Build {
	return &Build{to: to, objects: objects, created: map[ID]bool{}, Mirror: map[ID]bool{}}
}

// Created reports whether Create has made the object.
func (b *Build) Created(id ID) bool { return b.created[id] }

// Create makes the objects that are missing, without their parts, and requires the others to have the same shape.
func (b *Build) Create(ctx context.Context) error { return b.create(ctx, b.objects) }

func (b *Build) create(ctx context.Context, objects []*Object) error {
	if err := b.to.Load(ctx, IDs(objects)); err != nil {
		return err
	}
	var script []string
	for _, o := range objects {
		have := b.to.Get(o.ID)
		switch {
		case have != nil && have.sameShape(o):
			continue
		case have != nil && !have.Copied:
			return ErrDiffers(o, b.to.Link, difference(o, have))
		case o.Create == "" || o.Form == View && o.Guards > 0:
			return sqlerr.Unsupported(fmt.Sprintf("%s is needed on %s, and cannot be copied", o, b.to), "Create it there, and retry.")
		}
		script, b.created[o.ID] = append(script, o.Create), true
		if b.to.Name != link.Home && (o.Kind == Function || o.Form == View) {
			script = append(script, fmt.Sprintf("COMMENT ON %s IS 'Copied by pgshunt'", o.Target))
		}
	}
	return b.to.Write(ctx, script...)
}

// A role is one that the database has.
type role struct {
	// OutOfReach is set if the login is no member of it, and no error should say so:
	// the role is a superuser, or the login is a client's. Objects that it owns at home stay the login's.
	OutOfReach bool
}

// Roles holds a database's roles by name.
type Roles map[string]*role

// Roles reads them.
func (c *Catalog) Roles(ctx context.Context) (Roles, error) {
	return link.Value[Roles](ctx, c.Link, `
		SELECT jsonb_object_agg(rolname, jsonb_build_object('outOfReach', (rolsuper OR $1) AND NOT pg_has_role(oid, 'MEMBER'))) FROM pg_roles`,
		query.JSON(c.Borrowed && c.Name != link.Home))
}

// KeepsOwner reports whether a copy of the object in that database gets the same owner.
func (r Roles) KeepsOwner(o *Object) bool {
	return r[o.Owner] != nil && (o.Definer || !r[o.Owner].OutOfReach)
}

// Complete gives the objects their owners and the parts that they lack.
// It leaves out the owners and grants of roles that the database does not have.
func (b *Build) Complete(ctx context.Context) error {
	roles, err := b.to.Roles(ctx)
	if err != nil {
		return err
	}
	if err := b.setOwners(ctx, roles); err != nil {
		return err
	}
	// New owners and default privileges have changed the grants.
	if err := b.to.Reload(ctx, IDs(b.objects)); err != nil {
		return err
	}
	var script []string
	var missing []Part
	for _, o := range b.objects {
		if b.to.Name == link.Home && !b.created[o.ID] {
			continue // what home already has is the authority
		}
		have := b.to.Get(o.ID)
		missing = append(missing, have.Lacks(o)...)
		for _, extra := range o.Lacks(have) {
			if b.revokes(o, have, extra) {
				script = append(script, extra.Removal)
			}
		}
		if b.created[o.ID] && o.Attach != "" && b.to.Get(o.Table) != nil {
			script = append(script, o.Attach)
		}
	}
	slices.SortStableFunc(missing, func(p, q Part) int { return cmp.Compare(p.Rank, q.Rank) })
	for _, p := range missing {
		unknownRole := slices.ContainsFunc(p.Roles, func(name string) bool { return roles[name] == nil })
		if p.Kind != Column && (p.Kind != Grant || !unknownRole) && (b.Skip == nil || !b.Skip(p)) {
			script = append(script, p.Definition)
		}
	}
	return b.to.Write(ctx, script...)
}

func (b *Build) mirrors(o *Object) bool { return b.created[o.ID] || b.Mirror[o.ID] }

// revokes reports whether a part that the source lacks is a grant that must go. An owner that is not the source's keeps its own.
func (b *Build) revokes(want, have *Object, extra Part) bool {
	return extra.Kind == Grant && b.mirrors(want) && (b.Spare == nil || !b.Spare(extra)) &&
		(want.Owner == have.Owner || !slices.Contains(extra.Roles, have.Owner))
}

func (b *Build) setOwners(ctx context.Context, roles Roles) error {
	var script []string
	for _, o := range b.objects {
		switch {
		case !b.mirrors(o) || o.Owner == "":
		case !b.created[o.ID] && (o.Kind == Schema || b.to.Get(o.ID).Owner == o.Owner): // a target's schema stays its own
		case o.Form == Sequence && o.Table != ID{} && (o.Attach == "" || !b.created[o.ID]): // it follows its table
		case roles.KeepsOwner(o):
			script = append(script,
				fmt.Sprintf("SELECT shunt.set_owner(%s, %s, %s)", quote.Literal(o.Target), quote.Literal(o.Schema), quote.Literal(o.Owner)))
		case o.Definer:
			return sqlerr.New(pgerrcode.UndefinedObject,
				fmt.Sprintf("%s runs as its owner %q, a role that %s lacks", o, o.Owner, b.to), "Create the role there, and retry.")
		}
	}
	return b.to.Write(ctx, script...)
}

// difference says how have's shape differs from want's.
func difference(want, have *Object) string {
	if want.Form != have.Form {
		return fmt.Sprintf("It is a %s in one and a %s in the other.", want.Form, have.Form)
	}
	if want.Form != Table {
		return ""
	}
	return fmt.Sprintf("One has the columns (%s), and the other (%s).", want.Shape, have.Shape)
}

// ErrDiffers says that an object in a database is not defined as o is in the one that it comes from.
func ErrDiffers(o *Object, in *link.Link, detail string) error {
	message := fmt.Sprintf("%s is not defined on %s as it is at home", o, in)
	if in.Name == link.Home {
		message = fmt.Sprintf("%s is not defined at home as it is on its target", o)
	}
	err := sqlerr.New(pgerrcode.InvalidObjectDefinition, message, "Make the definitions agree, and repeat the call.")
	err.Detail = detail
	return err
}
