package planner

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// locateCall returns the databases in which a call keeps its meaning.
func (an *analysis) locateCall(call *parser.Call) (mapping.Set, error) {
	switch {
	case call.Class == catalog.HomeOnly:
		return atHome, nil
	case call.Identity != "":
		return an.databasesWith(call.Identity), nil
	case call.Is(catalog.Sequence):
		return an.locateSequence(call)
	}
	place := mapping.Everywhere
	for _, o := range call.Overloads {
		if targets := an.Layout.Functions[o.Name]; !targets.Empty() && an.Layout.Enabled {
			return usable(an.Layout, o.Name.Schema, targets)
		}
		place = place.Intersect(an.locateOverload(&o))
	}
	return place, nil
}

// databasesWith returns the databases that have a user's object.
func (an *analysis) databasesWith(identity string) mapping.Set {
	return an.Layout.Objects[identity].Union(atHome)
}

func (an *analysis) locateOverload(o *catalog.Overload) mapping.Set {
	place := atHome
	switch {
	case o.Class() == catalog.HomeOnly:
	case o.BuiltIn():
		place = mapping.Everywhere
	default:
		place = an.databasesWith(o.Identity)
	}
	// Where an argument's type does not exist, the call cannot mean this overload.
	for _, identity := range o.ArgumentTypes {
		place = place.Union(mapping.Everywhere.Minus(an.databasesWith(identity)))
	}
	return place
}

func (an *analysis) locateSequence(call *parser.Call) (mapping.Set, error) {
	if call.Sequence != nil {
		if placed := Placed(an.Layout, call.Sequence.Name); placed != nil {
			return usable(an.Layout, placed.Name.Schema, placed.Copies)
		}
	}
	return atHome, nil
}

// onlyOnTargets reports whether home cannot make a call.
func (an *analysis) onlyOnTargets(call *parser.Call) bool {
	return !an.callPlaces[call].Has(mapping.Home)
}

// runsInParallel reports whether a call may run in several databases for one statement.
func (an *analysis) runsInParallel(call *parser.Call) bool {
	return !call.Is(catalog.OneDatabase) && !call.Is(catalog.Sequence) &&
		!call.Any(func(o *catalog.Overload) bool { return !an.Layout.Functions[o.Name].Empty() && o.Parallel != "s" })
}

// whyNotOnTargets says what keeps a call from running beside the rows, and what would free it.
func (an *analysis) whyNotOnTargets(call *parser.Call) string {
	i := slices.IndexFunc(call.Overloads, func(o catalog.Overload) bool { return !o.BuiltIn() })
	switch {
	case an.onlyOnTargets(call) && an.runsInParallel(call), call.Is(catalog.Sequence):
		return call.Name + " runs only where it is mapped"
	case an.onlyOnTargets(call):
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

// mustFetchCurrVal reports whether a call of currval has its sequence on a target that cannot run the rest of the statement.
// Its value is then read beforehand, which is right as long as the statement does not change it.
func (an *analysis) mustFetchCurrVal(call *parser.Call) bool {
	owner := an.callPlaces[call]
	if call.Name != "currval()" || call.Sequence == nil || owner.Has(mapping.Home) {
		return false
	}
	runsElsewhere := func(other *parser.Call) bool { return !an.callPlaces[other].Covers(owner) }
	isElsewhere := func(t *Table) bool { return t.Distribution != nil || t.writtenCopies() || !t.Candidates.Covers(owner) }
	mayDraw := func(other *parser.Call) bool {
		return other.Name != call.Name && an.callPlaces[other] == owner && other.Volatile()
	}
	calls := an.Statement.Calls
	apart := slices.ContainsFunc(calls, runsElsewhere) || slices.ContainsFunc(an.allTables, isElsewhere)
	return apart && !slices.ContainsFunc(calls, mayDraw)
}
