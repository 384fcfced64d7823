package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// maxSplitBranches bounds the search for anchors, which is quadratic when it fails.
const maxSplitBranches = 64

// passUnion extends a path from a branch to the source that reads its UNION ALL, and returns that source or nil.
// Each other branch must have an anchor of its own on the same targets, since every target runs all the branches.
func (p *planner) passUnion(r *region, branch *parser.Query, up *path) *parser.Source {
	top := branch
	for isBranch(top) && appends(top.Parent) {
		top = top.Parent
	}
	reader, branches := top.OnlyReader(), branchesOf(top)
	if top == branch || top == r.top || top.CTE != nil && top.CTE.Recursive || !r.sources[reader] || len(branches) > maxSplitBranches {
		return nil
	}
	for _, other := range branches {
		if other == branch {
			continue
		}
		// Trying more than one table would take exponential time, and following a CTE might lead back here.
		beside := p.levelRegion(other)
		i := slices.IndexFunc(beside.tables, func(t *Table) bool { return t.Distribution != nil })
		if i < 0 || beside.ctes != nil || beside.tables[i].Distribution.Targets != up.anchors[0].Distribution.Targets ||
			p.whyNotSplit(beside, beside.tables[i]) != "" {
			return nil
		}
		up.branches = append(up.branches, beside)
	}
	return reader
}

// appends reports whether a level only puts the rows of its two branches together.
func appends(q *parser.Query) bool {
	return q.Select.GetOp() == pg.SetOperation_SETOP_UNION && q.Select.All && !limited(q) && q.Select.SortClause == nil
}

func branchesOf(q *parser.Query) (branches []*parser.Query) {
	if !appends(q) {
		return []*parser.Query{q}
	}
	for _, child := range q.Children {
		if isBranch(child) {
			branches = append(branches, branchesOf(child)...)
		}
	}
	return branches
}

// inBranch reports whether a level is in another branch of a UNION ALL on the path, and so has been checked with that.
func (up path) inBranch(q *parser.Query) bool {
	return slices.ContainsFunc(up.branches, func(r *region) bool { return r.levels[q] })
}

// peers returns the distributed tables of the other branches, whose targets must run the query too.
func (up path) peers() (tables []*Table) {
	for _, r := range up.branches {
		for _, t := range r.tables {
			if t.Distribution != nil {
				tables = append(tables, t)
			}
		}
	}
	return tables
}
