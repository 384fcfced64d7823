package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// whyNotSplit returns "" if a region's result is the union of its results on each of anchor's targets.
//
// That holds if each result row comes from the rows of anchor on one target alone, and whatever else
// that row needs is there too: a whole copy, or co-located rows whose key anchor's key bounds.
func (p *planner) whyNotSplit(r *region, anchor *Table) string {
	path, why := p.pathUp(r, anchor)
	if why != "" {
		return why
	}
	targets := anchor.Distribution.Targets
	for _, t := range r.tables {
		switch key, keyed := t.key(); {
		case t == anchor:
		case t.Distribution == nil && !t.Candidates.Covers(targets):
			return fmt.Sprintf("%s is not on every target of %s", t.Name, anchor.Name)
		case t.Distribution == nil && t.Source.Node.GetRangeTableSample() != nil:
			return fmt.Sprintf("each copy of %s would give another sample", t.Name)
		case t.Distribution == nil:
		case t.Distribution != anchor.Distribution || !keyed:
			return fmt.Sprintf("%s and %s are not co-located", anchor.Name, t.Name)
		case !p.tied(key, anchor, func(s *parser.Source) bool { return r.sources[s] }):
			return fmt.Sprintf("matching rows of %s and %s may be on different targets", anchor.Name, t.Name)
		}
	}
	for _, call := range r.calls {
		switch {
		case !p.places[call].Covers(targets) || !p.parallel(call):
			return p.whyNotOnTargets(call)
		case volatile(call) && (!slices.Contains(path, call.Query) || p.inFromFunction(call)):
			return call.Name + " would give each target another result"
		}
	}
	for level := range r.levels {
		if !slices.Contains(path, level) && level.SelfContained() && (limited(level) || level.DistinctOn != nil || level.Partitions != nil) {
			return "each target might choose other rows for a subquery"
		}
	}
	return ""
}

// pathUp returns the levels through which anchor's rows reach the top of a region, each row by itself.
func (p *planner) pathUp(r *region, anchor *Table) (path []*parser.Query, obstacle string) {
	for source := anchor.Source; ; {
		q := source.Query
		path = append(path, q)
		var item *parser.Source
		if q == r.top && r.items != nil {
			for item = source; !slices.Contains(r.items, item); {
				item = item.Parent
			}
		}
		if padded(source, item) {
			return nil, fmt.Sprintf("an outer join keeps the rows that match nothing in all of %s", anchor.Name)
		}
		if item != nil {
			return path, ""
		}
		if why := p.whyNotDistributive(q, anchor); why != "" {
			return nil, why
		}
		if (limited(q) || q.Select.SortClause != nil) && (q != r.top || !r.sorted) {
			return nil, "ORDER BY or LIMIT spans targets"
		}
		if q == r.top {
			return path, ""
		}
		if source = q.OnlyReader(); source == nil || !r.sources[source] {
			return nil, fmt.Sprintf("a subquery or set operation needs the rows of %s from all targets", anchor.Name)
		}
	}
}

// whyNotDistributive returns "" if a level combines no rows of anchor's different targets.
func (p *planner) whyNotDistributive(q *parser.Query, anchor *Table) string {
	apart := func(exprs []*pg.Node) bool {
		return slices.ContainsFunc(exprs, func(n *pg.Node) bool { return p.tellsTargetsApart(n, q, anchor) })
	}
	distinct := q.DistinctOn
	if distinct == nil {
		for _, output := range q.Outputs {
			distinct = append(distinct, output.Expr)
		}
	}
	switch {
	case q.Aggregates && !apart(q.GroupBy):
		return "an aggregate spans targets"
	case q.Select.DistinctClause != nil && (q.GroupingSets || !apart(distinct)):
		return "DISTINCT spans targets"
	case slices.ContainsFunc(q.Partitions, func(partition []*pg.Node) bool { return q.GroupingSets || !apart(partition) }):
		return "a window spans targets"
	}
	return ""
}

// tellsTargetsApart reports whether rows from different targets of anchor always differ in an expression of level q.
func (p *planner) tellsTargetsApart(n *pg.Node, q *parser.Query, anchor *Table) bool {
	column, ok := p.Statement.Column(n)
	if !ok || column.Source.Query != q || !p.tied(column, anchor, func(*parser.Source) bool { return true }) {
		return false
	}
	for ; ok; column, ok = p.Statement.Column(innerExpr(column)) {
		if sub := column.Source.Subquery(); padded(column.Source, nil) || sub != nil && sub.GroupingSets {
			return false // every target may put NULL there
		}
	}
	return true
}

// tied reports whether anchor's key bounds a column.
func (p *planner) tied(column parser.Column, anchor *Table, inside func(*parser.Source) bool) bool {
	key, keyed := anchor.key()
	if !keyed {
		return false
	}
	for bound := range p.bounding(column, anchor.Distribution.Family, inside) {
		if bound == key {
			return true
		}
	}
	return false
}

// inFromFunction reports whether a call is in a function in FROM, which does not run once for each row.
func (p *planner) inFromFunction(call *parser.Call) bool {
	return slices.ContainsFunc(call.Query.Sources, func(s *parser.Source) bool {
		return s.Table == nil && s.Subquery() == nil && slices.Contains(p.Statement.Inspect(s.Node).Calls, call)
	})
}
