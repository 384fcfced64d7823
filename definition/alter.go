package definition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// An Alteration makes a target's objects follow some changes at home, and builds what they have come to need.
//
// Names follow by the inventory. After that the two definitions can be compared as text, and the target
// loses and gains parts until they agree. So every name that PostgreSQL chose at home is the same there.
type Alteration struct {
	*Build
	changes []Change
	altered map[ID]Change
	// Cascade lets a drop take along what the target alone has.
	Cascade bool
	// Columns gives a table or view the columns that it has at home.
	Columns func(context.Context, *Object, Change) error
}

// NewAlteration takes the changes of objects that the target has, and the closure of what they and any new ones are now.
func NewAlteration(to *Catalog, objects []*Object, changes []Change) *Alteration {
	a := &Alteration{Build: NewBuild(to, objects), changes: changes, altered: map[ID]Change{}}
	for _, c := range changes {
		if c.After != nil {
			a.altered[c.After.ID], a.Mirror[c.After.ID] = c, c.Before.Rights != c.After.Rights
		}
	}
	return a
}

// Begin does all but add parts: it renames, drops, creates and replaces.
func (a *Alteration) Begin(ctx context.Context) error {
	for _, step := range []func(context.Context) error{a.createSchemas, a.renameAndDrop, a.removeParts} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, o := range a.objects {
		if err := a.define(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// Finish adds the parts, and requires the definitions to agree.
func (a *Alteration) Finish(ctx context.Context) error {
	a.objects = slices.DeleteFunc(slices.Clone(a.objects), func(o *Object) bool { return !a.created[o.ID] && a.altered[o.ID].After == nil })
	if err := a.Complete(ctx); err != nil {
		return err
	}
	var script []string
	for _, c := range a.changes {
		switch {
		case c.After == nil && c.Before.Keyword == "SEQUENCE": // only now does nothing use it
			script = append(script, a.drop("SEQUENCE", c.Before.Ref))
		case c.Before.Kind == Schema && (c.After == nil || c.After.ID != c.Before.ID):
			script = append(script, "SELECT shunt.drop_empty_schema("+quote.Literal(c.Before.Schema)+")")
		}
	}
	if err := a.to.Write(ctx, script...); err != nil {
		return err
	}
	return a.verify(ctx)
}

func (a *Alteration) createSchemas(ctx context.Context) error {
	schemas := slices.DeleteFunc(slices.Clone(a.objects), func(o *Object) bool { return o.Kind != Schema })
	return a.create(ctx, schemas)
}

// dependents lists the kinds of objects before those that they may depend on.
var dependents = []string{"VIEW", "TABLE", "ROUTINE", "TYPE", "COLLATION", "SEQUENCE"}

func (a *Alteration) renameAndDrop(ctx context.Context) error {
	// A function is named by its arguments' types, and so must be renamed before any of those.
	changes := slices.Clone(a.changes)
	rank := func(c Change) int {
		if c.Before.Kind == Function {
			return -1
		}
		return slices.Index(dependents, c.Before.Keyword)
	}
	slices.SortStableFunc(changes, func(c, d Change) int { return rank(c) - rank(d) })
	var script []string
	dropped := map[string][]string{}
	for _, c := range changes {
		if c.After != nil {
			script = slices.Concat(script, a.vacateNames(c), c.renames())
		} else if c.Before.Keyword != "SEQUENCE" {
			dropped[c.Before.Keyword] = append(dropped[c.Before.Keyword], c.Before.Ref)
		}
	}
	for _, keyword := range dependents {
		if refs := dropped[keyword]; refs != nil {
			script = append(script, a.drop(keyword, refs...))
		}
	}
	a.to.Forget()
	return a.to.Write(ctx, script...)
}

// vacateNames drops the constraints whose names go to existing indexes, as when a primary key is swapped USING INDEX.
func (a *Alteration) vacateNames(c Change) (script []string) {
	taken := func(gone Member) bool {
		return slices.ContainsFunc(c.After.Members, func(m Member) bool {
			return m.Name == gone.Name && m.Kind == "INDEX" && c.Before.Counterpart(m) != nil
		})
	}
	for _, m := range c.Dropped("CONSTRAINT") {
		if taken(m) {
			script = append(script, "ALTER TABLE "+c.Before.Ref+" "+a.drop("CONSTRAINT", quote.Ident(m.Name)))
		}
	}
	return script
}

func (a *Alteration) drop(keyword string, refs ...string) string {
	sql := fmt.Sprintf("DROP %s IF EXISTS %s", keyword, strings.Join(refs, ", "))
	if a.Cascade {
		sql += " CASCADE"
	}
	return sql
}

// removeParts takes away what home no longer has, but for grants, which follow the owner.
func (a *Alteration) removeParts(ctx context.Context) error {
	if err := a.to.Load(ctx, IDs(a.objects)); err != nil {
		return err
	}
	var outdated []Part
	var completions []string
	for _, want := range a.objects {
		c, have := a.altered[want.ID], a.to.Get(want.ID)
		if c.After == nil || have == nil {
			continue
		}
		for _, p := range want.Lacks(have) {
			if i := slices.IndexFunc(want.Parts, p.completedBy); i >= 0 {
				completions = append(completions, want.Parts[i].Completion)
			} else if p.Kind != Grant && p.Removal != "" && !c.targetsOwn(p) {
				outdated = append(outdated, p)
			}
		}
	}
	slices.SortStableFunc(outdated, func(p, q Part) int { return cmp.Compare(q.Rank, p.Rank) })
	var script []string
	for _, p := range outdated {
		script = append(script, p.Removal)
	}
	return a.to.Write(ctx, append(script, completions...)...)
}

// targetsOwn reports whether a part is of a kind that an adopted table may have without home's knowing, and home did not.
func (c Change) targetsOwn(p Part) bool {
	return (p.Kind == Index || p.Kind == ForeignKey) && !c.knew(p.Name)
}

// completedBy reports whether a part can become another in place, sparing a lock or the building of an index.
func (p Part) completedBy(q Part) bool {
	return p.Name == q.Name && q.Completion != "" &&
		(sameSQL(p.Definition, q.Definition+" NOT VALID") || p.Kind == UniqueIndex && q.Kind == Constraint)
}

func (a *Alteration) define(ctx context.Context, o *Object) error {
	c, have := a.altered[o.ID], a.to.Get(o.ID)
	switch {
	case c.After == nil, have == nil && o.Form != Table:
		return a.create(ctx, []*Object{o})
	case have == nil:
		return sqlerr.New(pgerrcode.UndefinedTable, fmt.Sprintf("%s is placed on %s, but is no longer there", o, a.to),
			"Restore it there, or take that target out of its mapping with shunt.remove_mapping.")
	case o.Form == Sequence && o.Attach != have.Attach:
		return a.to.Write(ctx, cmp.Or(o.Attach, "ALTER SEQUENCE "+o.SQL()+" OWNED BY NONE"))
	case (o.Kind == Function || o.Form == View && o.Guards == 0) && o.Shape != have.Shape:
		if err := a.to.Write(ctx, o.Create); err != nil {
			return err
		}
	}
	if o.Form == Table || o.Form == View {
		return a.Columns(ctx, o, c)
	}
	return nil
}

func (a *Alteration) verify(ctx context.Context) error {
	if err := a.to.Reload(ctx, IDs(a.objects)); err != nil {
		return err
	}
	for _, want := range a.objects {
		have, c := a.to.Get(want.ID), a.altered[want.ID]
		var faults []string
		if !have.sameShape(want) {
			faults = append(faults, difference(want, have))
		}
		for _, p := range have.Lacks(want) {
			if p.Binding() {
				faults = append(faults, fmt.Sprintf("Home would have %s: %s.", p, p.Definition))
			}
		}
		for _, p := range want.Lacks(have) {
			if p.Binding() && (c.After == nil || !c.targetsOwn(p)) || want.Kind != Schema && a.revokes(want, have, p) {
				faults = append(faults, fmt.Sprintf("The target would have %s: %s.", p, p.Definition))
			}
		}
		if faults != nil {
			err := sqlerr.New(pgerrcode.InvalidObjectDefinition, fmt.Sprintf("%s would not be defined on %s as at home", want, a.to),
				"If they differed before, make them agree and repeat the call that placed it. Otherwise run the statement as its owner.")
			err.Detail = strings.Join(faults, "\n")
			return err
		}
	}
	return nil
}
