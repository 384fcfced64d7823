package planner

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// locateCalls works out the databases in which each call keeps its meaning.
func (p *planner) locateCalls() error {
	for _, call := range p.Statement.Calls {
		place, err := p.locateCall(call)
		if err != nil {
			return err
		}
		p.places[call] = place
	}
	p.fetchCurrVals()
	for _, q := range p.Statement.Queries {
		for _, ref := range q.Refs {
			if t := p.tables[ref.Column.Source]; systemColumn(ref) == "tableoid" && t.Relation != nil {
				p.refuse(fmt.Sprintf("tableoid of %s would be an OID of another database", t.Name),
					"Write the table's name cast to regclass.")
			}
		}
	}
	return nil
}

func (p *planner) locateCall(call *parser.Call) (mapping.Set, error) {
	switch {
	case call.Class == catalog.HomeOnly:
		return atHome, nil
	case call.Identity != "":
		return p.having(call.Identity), nil
	case call.Is(catalog.Sequence):
		return p.locateSequence(call)
	}
	place := mapping.Everywhere
	for _, o := range call.Overloads {
		if targets := p.Layout.Functions[o.Name]; !targets.Empty() && p.Layout.Enabled {
			return usable(p.Layout, o.Name.Schema, targets)
		}
		place = place.Intersect(p.locateOverload(&o))
	}
	return place, nil
}

// having returns the databases that have a user's object.
func (p *planner) having(identity string) mapping.Set {
	return p.Layout.Objects[identity].Union(atHome)
}

func (p *planner) locateOverload(o *catalog.Overload) mapping.Set {
	place := atHome
	switch {
	case o.Class() == catalog.HomeOnly:
	case o.BuiltIn():
		place = mapping.Everywhere
	default:
		place = p.having(o.Identity)
	}
	// Where an argument's type does not exist, the call cannot mean this overload.
	for _, identity := range o.ArgumentTypes {
		place = place.Union(mapping.Everywhere.Minus(p.having(identity)))
	}
	return place
}

func (p *planner) locateSequence(call *parser.Call) (mapping.Set, error) {
	if call.Sequence != nil {
		if placed := Placed(p.Layout, call.Sequence.Name); placed != nil {
			return usable(p.Layout, placed.Name.Schema, placed.Copies)
		}
	}
	return atHome, nil
}

// parallel reports whether a call may run in several databases for one statement.
func (p *planner) parallel(call *parser.Call) bool {
	return !call.Is(catalog.OneDatabase) && !call.Is(catalog.Sequence) &&
		!call.Any(func(o *catalog.Overload) bool { return !p.Layout.Functions[o.Name].Empty() && o.Parallel != "s" })
}

func volatile(call *parser.Call) bool { return call.Any((*catalog.Overload).Volatile) }

func returnsSet(call *parser.Call) bool {
	return call.Any(func(o *catalog.Overload) bool { return o.ReturnsSet })
}

// whyNotOnTargets says what keeps a call from running beside the rows, and what would free it.
func (p *planner) whyNotOnTargets(call *parser.Call) string {
	i := slices.IndexFunc(call.Overloads, func(o catalog.Overload) bool { return !o.BuiltIn() })
	switch {
	case !p.places[call].Has(mapping.Home) && p.parallel(call), call.Is(catalog.Sequence):
		return call.Name + " runs only where it is mapped"
	case !p.places[call].Has(mapping.Home):
		return call.Name + " runs on one target at a time; PARALLEL SAFE would free it"
	case call.Is(catalog.OneDatabase):
		return call.Name + " must be evaluated in one database"
	case call.Identity != "", i >= 0 && call.Overloads[i].Class() == catalog.Portable:
		return call.Name + " is not on every target"
	case i >= 0:
		return fmt.Sprintf("%s is %s; IMMUTABLE PARALLEL SAFE would free it", call.Name, call.Overloads[i].Labels())
	}
	return call.Name + " has its meaning only at home"
}
