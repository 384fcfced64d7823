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
func (pl *placer) whyNotSplit(r *region, anchor *Table) string {
	path, why := pl.pathUp(r, anchor)
	if why != "" {
		return why
	}
	for _, t := range r.tables {
		if why := pl.whyNotBeside(r, t, path); why != "" {
			return why
		}
	}
	for _, call := range r.calls {
		switch {
		case !pl.callPlaces[call].Covers(anchor.Distribution.Targets) || !pl.runsInParallel(call):
			return pl.whyNotOnTargets(call)
		case call.Volatile() && !path.inBranch(call.Query) && (!slices.Contains(path.levels, call.Query) || pl.inFromFunction(call)):
			return call.Name + " would give each target another result"
		}
	}
	for level := range r.levels {
		if !slices.Contains(path.levels, level) && !path.inBranch(level) && picksArbitraryRows(level) {
			return "each target might choose other rows for a subquery"
		}
	}
	return ""
}

// picksArbitraryRows reports whether an uncorrelated level may pick other rows each time that it runs.
func picksArbitraryRows(q *parser.Query) bool {
	return q.SelfContained() && (limited(q) || q.DistinctOn != nil || q.Partitions != nil)
}

// A path is how an anchor's rows reach the top of a region, each row by itself.
type path struct {
	levels []*parser.Query
	// anchors holds the anchor, and then the tables that a FULL JOIN on the keys makes its equals.
	anchors []*Table
	// branches holds the other branches of the UNION ALLs that it passes.
	branches []*region
}

// whyNotBeside returns "" if each of the anchor's targets has the rows of t that it needs.
func (an *analysis) whyNotBeside(r *region, t *Table, path path) string {
	anchor := path.anchors[0]
	key, keyed := t.key()
	tiedTo := func(anchor *Table) bool { return an.boundedByKey(key, anchor, r.hasSource) }
	switch {
	case slices.Contains(path.anchors, t), path.inBranch(t.Source.Query):
	case t.Distribution == nil && !t.Candidates.Covers(anchor.Distribution.Targets):
		return fmt.Sprintf("%s is not on every target of %s", t.Name, anchor.Name)
	case t.Distribution == nil && t.Source.Node.GetRangeTableSample() != nil:
		return fmt.Sprintf("each copy of %s would give another sample", t.Name)
	case t.Distribution == nil:
	case t.Distribution != anchor.Distribution || !keyed:
		return fmt.Sprintf("%s and %s are not co-located", anchor.Name, t.Name)
	case !slices.ContainsFunc(path.anchors, tiedTo):
		return fmt.Sprintf("matching rows of %s and %s may be on different targets", anchor.Name, t.Name)
	}
	return ""
}

func (pl *placer) pathUp(r *region, anchor *Table) (_ path, obstacle string) {
	up := path{anchors: []*Table{anchor}}
	for source := anchor.Source; ; {
		q := source.Query
		up.levels = append(up.levels, q)
		partial := q == r.top && r.items != nil
		for side := source; side.Parent != nil && (!partial || !slices.Contains(r.items, side)); side = side.Parent {
			if partner := pl.fullPartner(side, anchor); partner != nil {
				up.anchors = append(up.anchors, partner)
			} else if paddedBy(side) && !pl.dealtMerges[q] {
				return up, fmt.Sprintf("an outer join keeps the rows that match nothing in all of %s", anchor.Name)
			}
		}
		if partial {
			return up, ""
		}
		if why := pl.whyNotDistributive(q, anchor); why != "" {
			return up, why
		}
		if (limited(q) || q.Select.GetSortClause() != nil) && (q != r.top || !r.sorted) {
			return up, "ORDER BY or LIMIT spans targets"
		}
		if q == r.top && r.items == nil {
			return up, ""
		}
		if source = q.OnlyReader(); isBranch(q) {
			source = pl.passUnion(r, q, &up)
		}
		if !r.sources[source] {
			return up, fmt.Sprintf("a subquery or set operation needs the rows of %s from all targets", anchor.Name)
		}
	}
}

// fullPartner returns the co-located table, if that is what the other side is, that a FULL JOIN joins to anchor's side on the keys.
func (pl *placer) fullPartner(side *parser.Source, anchor *Table) *Table {
	join := side.Parent
	partner := pl.tables[join.Left]
	if side == join.Left {
		partner = pl.tables[join.Right]
	}
	if join.Join.Jointype != pg.JoinType_JOIN_FULL || partner == nil || partner.Distribution != anchor.Distribution ||
		pl.shipped[part{table: partner}] {
		return nil
	}
	a, keyed := anchor.key()
	b, _ := partner.key()
	if keyed && slices.ContainsFunc(join.Using(), func(pair [2]parser.Column) bool {
		return pair == [2]parser.Column{a, b} || pair == [2]parser.Column{b, a}
	}) {
		return partner
	}
	for _, condition := range parser.Conjuncts(join.Join.Quals) {
		for x, y := range pl.equated(condition) {
			if keyed && pl.Statement.IsColumn(x, a) && pl.Statement.IsColumn(y, b) {
				return partner
			}
		}
	}
	return nil
}

// whyNotDistributive returns "" if a level combines no rows of anchor's different targets.
func (an *analysis) whyNotDistributive(q *parser.Query, anchor *Table) string {
	apart := func(exprs []*pg.Node) bool {
		return slices.ContainsFunc(exprs, func(n *pg.Node) bool { return an.tellsTargetsApart(n, q, anchor) })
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
	case q.Select.GetDistinctClause() != nil && (q.GroupingSets || !apart(distinct)):
		return "DISTINCT spans targets"
	case slices.ContainsFunc(q.Partitions, func(partition []*pg.Node) bool { return q.GroupingSets || !apart(partition) }):
		return "a window spans targets"
	}
	return ""
}

// tellsTargetsApart reports whether rows from different targets of anchor always differ in an expression of level q.
func (an *analysis) tellsTargetsApart(n *pg.Node, q *parser.Query, anchor *Table) bool {
	column, ok := an.Statement.Column(n)
	if !ok || column.Source.Query != q || !an.boundedByKey(column, anchor, func(*parser.Source) bool { return true }) {
		return false
	}
	for ; ok; column, ok = an.Statement.Column(innerExpr(column)) {
		if sub := column.Source.Subquery(); padded(column.Source, nil) || sub != nil && sub.GroupingSets {
			return false // every target may put NULL there
		}
	}
	return true
}

// boundedByKey reports whether anchor's key bounds a column.
func (an *analysis) boundedByKey(column parser.Column, anchor *Table, inside func(*parser.Source) bool) bool {
	key, keyed := anchor.key()
	if !keyed {
		return false
	}
	admit := func(c parser.Column) bool { return inside(c.Source) && an.hasFamily(c, anchor.Distribution.Family) }
	for bound := range an.bounding(column, admit) {
		if bound == key {
			return true
		}
	}
	return false
}

// inFromFunction reports whether a call is in a function in FROM, which does not run once for each row.
func (an *analysis) inFromFunction(call *parser.Call) bool {
	return slices.ContainsFunc(call.Query.Sources, func(s *parser.Source) bool {
		return s.Table == nil && s.Subquery() == nil && slices.Contains(an.Statement.Inspect(s.Node).Calls, call)
	})
}
