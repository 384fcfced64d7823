package plan

import (
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
)

// A Location is where an object is. The zero value is home.
type Location struct {
	Targets      []string // sorted
	Distribution int      // zero if each target has the whole
	Key          string
	Unmapped     bool // the targets keep the rows, and serve nothing
}

// covers reports whether the whole object serves on each of the targets.
func (l Location) covers(targets []string) bool {
	missing := func(target string) bool { return !slices.Contains(l.Targets, target) }
	return !l.Unmapped && l.Distribution == 0 && !slices.ContainsFunc(targets, missing)
}

// Equal reports whether two locations are the same.
func (l Location) Equal(m Location) bool {
	return slices.Equal(l.Targets, m.Targets) && l.Distribution == m.Distribution && l.Key == m.Key && l.Unmapped == m.Unmapped
}

func (l Location) String() string {
	list := strings.Join(l.Targets, ", ")
	switch {
	case l.Unmapped:
		return "unmapped, with its rows on " + list
	case l.Targets == nil:
		return "at home"
	case l.Distribution != 0 && l.Key == "":
		return "distributed by round robin over " + list
	case l.Distribution != 0:
		return "distributed by " + l.Key + " over " + list
	}
	return "on " + list
}

func locationOf(p *mapping.Placement) Location {
	l := Location{Targets: p.Targets(mapping.Current), Distribution: p.Distribution, Key: p.Key}
	if l.Targets == nil {
		l.Targets = p.Targets(mapping.Kept)
		l.Unmapped = l.Targets != nil
	}
	slices.Sort(l.Targets)
	return l
}

// Owner names the one database of a sequence at this location.
func (l Location) Owner() string {
	if l.Targets == nil {
		return link.Home
	}
	return l.Targets[0]
}
