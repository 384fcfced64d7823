package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// planRoutes works out from the two layouts alone which databases give rows to which.
// A target that turns out to bring rows of its own gets none.
func (c *change) planRoutes(context.Context) error {
	for _, m := range c.plan.tables() {
		routes, err := c.routesOf(m)
		if err != nil {
			return err
		}
		if maps.DeleteFunc(routes, func(_ string, to []string) bool { return len(to) == 0 }); len(routes) > 0 {
			m.routes = routes
		}
		for _, r := range m.replicas {
			if !m.relocates || !r.holds() || r.role == leave {
				continue
			}
			wasWhole := m.before.Distribution == 0 && len(m.to.targets) > 1
			r.gains, r.sheds = m.reaches(r.site.Name), m.to.key != "" && (wasWhole || m.routes[r.site.Name] != nil)
		}
	}
	return nil
}

// reaches reports whether a route leads to a database.
func (m *move) reaches(database string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.routes)), func(to []string) bool { return slices.Contains(to, database) })
}

func without(names []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (c *change) routesOf(m *move) (map[string][]string, error) {
	from, to := locationOf(&m.before), m.to.targets
	if m.homeward {
		to = []string{link.Home}
	}
	switch {
	case m.refreshed != "":
		return refreshRoute(m)
	case to == nil, from.distribution != 0 && !m.relocates:
		return nil, nil
	case from.targets == nil:
		return map[string][]string{link.Home: to}, nil
	case from.distribution == 0:
		return routesOfWhole(m, from.targets, to)
	case m.to.distribution == 0:
		return fromEach(from.targets, to), nil
	}
	next, err := c.plan.layout.Distribution(m.to.distribution)
	if err != nil {
		return nil, err
	}
	last := c.snapshot.Relations[m.Name].Distribution // nil if the table is unmapped
	switch {
	case next.Method == mapping.RoundRobin:
		return c.routesInTurn(m, last, next), nil
	case last == nil || from.key != m.to.key:
		return fromEach(from.targets, to), nil
	}
	routes, flows := map[string][]string{}, last.Flows(next)
	for _, source := range from.targets {
		routes[source] = c.among(to, flows[c.numberOf(source)])
	}
	return routes, nil
}

// among returns those of some targets that are in a set.
func (c *change) among(targets []string, set mapping.Set) []string {
	return slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !set.Has(c.numberOf(target)) })
}

func fromEach(sources, to []string) map[string][]string {
	routes := map[string][]string{}
	for _, source := range sources {
		routes[source] = without(to, source)
	}
	return routes
}

func refreshRoute(m *move) (map[string][]string, error) {
	if !m.to.equal(locationOf(&m.before)) {
		return nil, sqlerr.Unsupported(fmt.Sprintf("a copy of %s cannot be refreshed while the table's placement changes", m.Name),
			"Make the calls in separate transactions.")
	}
	return map[string][]string{m.refreshedFrom: {m.refreshed}}, nil
}

// routesOfWhole has one copy give rows to the newcomers. Under round robin, a copy that stays keeps all its rows instead.
func routesOfWhole(m *move, copies, to []string) (map[string][]string, error) {
	newcomers := without(to, copies...)
	if staying := without(to, newcomers...); m.to.distribution != 0 && m.to.key == "" && len(staying) > 0 {
		if len(staying) == 1 {
			return nil, nil
		}
		return nil, sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			fmt.Sprintf("the copies of %s on %s and %s cannot both become shares under round robin", m.Name, staying[0], staying[1]),
			"First leave it on one target, with shunt.move_table.")
	}
	if i := slices.IndexFunc(m.replicas, (*replica).holds); i >= 0 {
		return map[string][]string{m.replicas[i].site.Name: newcomers}, nil
	}
	return nil, nil
}

// routesInTurn moves only the rows of the targets that leave, since any row may stay where it is. They follow their partitions.
func (c *change) routesInTurn(m *move, last, next *mapping.Distribution) map[string][]string {
	routes := map[string][]string{}
	for _, source := range without(locationOf(&m.before).targets, m.to.targets...) {
		var heirs mapping.Set
		for i := 0; last != nil && m.before.Distribution == m.to.distribution && i < len(last.Partitions); i++ {
			if last.Partitions[i].Target == c.numberOf(source) {
				heirs = heirs.Union(mapping.SetOf(next.Partitions[i].Target))
			}
		}
		routes[source] = c.among(m.to.targets, next.Targets.Prefer(heirs))
	}
	return routes
}
