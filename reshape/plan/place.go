package plan

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Place adds a move that takes an object to where the rules want it, if it needs one.
// adopted says that home has just taken its definition from a target.
func (p *Plan) Place(o *definition.Object, adopted bool) error {
	if o == nil { // dropped a moment ago
		return nil
	}
	name, wanted := o.Qualified(), p.Wanted(o.Qualified())
	s, ok := SubjectOf(o)
	// A sequence follows its tables. One without any goes with its schema only if it came from a target.
	withSchema := o.Users == nil && !p.Named(name) && (adopted || p.placed[s] != nil)
	switch {
	case !ok || s.Kind == mapping.Sequence && !withSchema:
		return p.Skip(o)
	case wanted.Distribution != 0 && s.Kind == mapping.Function:
		return nil // it only shares the table's name
	case wanted.Distribution != 0 && s.Kind != mapping.Table:
		return sqlerr.New(pgerrcode.WrongObjectType, fmt.Sprintf("%s cannot be distributed", o), "Distribute the tables that it reads.")
	case wanted.Targets == nil && p.placed[s] == nil:
		return nil
	}
	m := p.Add(s)
	m.To, m.optional, m.adopted = wanted, s.Kind != mapping.Table && !p.Named(name), m.adopted || adopted
	if !slices.ContainsFunc(m.Objects, func(have *definition.Object) bool { return have.ID == o.ID }) {
		m.Objects = append(m.Objects, o)
	}
	return nil
}

// Skip deals with an object that cannot be placed: an error if a rule names it, and a warning if its schema is mapped.
func (p *Plan) Skip(o *definition.Object) error {
	switch named := p.Named(o.Qualified()); {
	case named && o.Form == definition.Sequence:
		return sqlerr.Unsupported(fmt.Sprintf("%s cannot be placed by itself", o), "Place the tables that use it, and it follows them.")
	case named:
		return sqlerr.Unsupported(fmt.Sprintf("%s cannot be placed on a target", o),
			"Leave it at home, or copy its rows into an ordinary table.")
	case p.Wanted(o.Qualified()).Targets != nil && o.Form != definition.Sequence:
		p.warn.Say(fmt.Sprintf("%s cannot be placed on a target, and is left where it is", o), "")
	}
	return nil
}
