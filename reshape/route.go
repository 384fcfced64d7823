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
	for _, m := range c.tables {
		routes, err := c.routesOf(m)
		if err != nil {
			return err
		}
		maps.DeleteFunc(routes, func(_ string, to []string) bool { return len(to) == 0 })
		if len(routes) > 0 {
			m.routes = routes
		}
		for _, inst := range m.instances {
			if !m.relocates || !inst.inLayout() || inst.action == leave {
				continue
			}
			wasWhole := m.Before.Distribution == 0 && len(m.To.Targets) > 1
			inst.gains, inst.loses = m.reaches(inst.site.Name), m.To.Key != "" && (wasWhole || m.routes[inst.site.Name] != nil)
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
	from, to := m.From(), m.To.Targets
	if m.Homeward {
		to = []string{link.Home}
	}
	switch {
	case m.refreshed != "":
		return refreshRoute(m)
	case to == nil, from.Distribution != 0 && !m.relocates:
		return nil, nil
	case from.Targets == nil:
		return map[string][]string{link.Home: to}, nil
	case from.Distribution == 0:
		return routesOfWhole(m, from.Targets, to)
	case m.To.Distribution == 0:
		return fromEach(from.Targets, to), nil
	}
	next, err := c.plan.Layout.Distribution(m.To.Distribution)
	if err != nil {
		return nil, err
	}
	last := c.snapshot.Relations[m.Name].Distribution // nil if the table is unmapped
	switch {
	case next.Method == mapping.RoundRobin:
		return c.routesOfRoundRobin(m, last, next), nil
	case last == nil || from.Key != m.To.Key:
		return fromEach(from.Targets, to), nil
	}
	routes, flows := map[string][]string{}, last.Flows(next)
	for _, source := range from.Targets {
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
	if !m.To.Equal(m.From()) {
		return nil, sqlerr.Unsupported(fmt.Sprintf("a copy of %s cannot be refreshed while the table's placement changes", m.Name),
			"Make the calls in separate transactions.")
	}
	return map[string][]string{m.refreshedFrom: {m.refreshed}}, nil
}

// routesOfWhole has one copy give rows to the newcomers. Under round robin, a copy that stays keeps all its rows instead.
func routesOfWhole(m *move, copies, to []string) (map[string][]string, error) {
	newcomers := without(to, copies...)
	if staying := without(to, newcomers...); m.To.Distribution != 0 && m.To.Key == "" && len(staying) > 0 {
		if len(staying) == 1 {
			return nil, nil
		}
		return nil, sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			fmt.Sprintf("the copies of %s on %s and %s cannot both become shares under round robin", m.Name, staying[0], staying[1]),
			"First leave it on one target, with shunt.move_table.")
	}
	if i := slices.IndexFunc(m.instances, (*instance).inLayout); i >= 0 {
		return map[string][]string{m.instances[i].site.Name: newcomers}, nil
	}
	return nil, nil
}

// routesOfRoundRobin moves only the rows of the targets that leave, since any row may stay where it is. They follow their partitions.
func (c *change) routesOfRoundRobin(m *move, last, next *mapping.Distribution) map[string][]string {
	routes := map[string][]string{}
	for _, source := range without(m.From().Targets, m.To.Targets...) {
		var successors mapping.Set
		for i := 0; last != nil && m.Before.Distribution == m.To.Distribution && i < len(last.Partitions); i++ {
			if last.Partitions[i].Target == c.numberOf(source) {
				successors = successors.With(next.Partitions[i].Target)
			}
		}
		routes[source] = c.among(m.To.Targets, next.Targets.Prefer(successors))
	}
	return routes
}
