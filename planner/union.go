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
func (pl *placer) passUnion(r *region, branch *parser.Query, up *path) *parser.Source {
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
		beside := pl.levelRegion(other)
		i := slices.IndexFunc(beside.tables, (*Table).distributed)
		if i < 0 || beside.ctes != nil || beside.tables[i].Distribution.Targets != up.anchors[0].Distribution.Targets ||
			pl.whyNotSplit(beside, beside.tables[i]) != "" {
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

func isBranch(q *parser.Query) bool {
	return q.Parent != nil && q.Parent.Select.GetLarg() != nil && q.CTE == nil && q.SubLink == nil
}

// branchOf returns what the set operations above a level let it leave out, or nil if it is no branch.
// A branch of nothing but UNIONs need give no more rows than the topmost one's LIMIT and OFFSET.
func (sp *spreader) branchOf(q *parser.Query) *Branch {
	if !isBranch(q) || sp.options.Floor != "" {
		return nil
	}
	b := &Branch{Of: q.Parent, Distinct: !q.Parent.Select.All}
	union := func(q *parser.Query) bool { return q.Select.Op == pg.SetOperation_SETOP_UNION }
	for union(b.Of) && !limited(b.Of) && isBranch(b.Of) && union(b.Of.Parent) {
		b.Of = b.Of.Parent
		b.Distinct = b.Distinct || !b.Of.Select.All
	}
	for i, output := range q.Outputs {
		if sp.Statement.Untyped(output.Expr) {
			b.Untyped = append(b.Untyped, i)
		}
	}
	top := b.Of
	if sp.levelRegion(top).correlated || top.Open || top.CTE != nil && top.CTE.Recursive {
		return nil
	}
	if !union(top) || top.Select.LimitCount == nil || !sp.limitIsConstant(top) {
		return b
	}
	for _, item := range top.Select.SortClause {
		by := item.GetSortBy()
		position, ok := top.OutputPosition(by.Node)
		if !ok || by.UseOp != nil {
			b.Order = nil
			return b
		}
		b.Order = append(b.Order, sortKey(parser.Number(position+1), by))
	}
	b.Limit = sp.addLimit(top)
	return b
}
