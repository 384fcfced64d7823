package planner

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// Statistics tells the sizes of tables. It is asked only where a choice between plans depends on them.
type Statistics interface {
	// Size returns what a database knows of its rows of a table.
	Size(db mapping.Database, table mapping.Name) catalog.Size
}

// These stand in for what is not known.
const (
	unknownRows        = 100
	unknownDistinct    = 200
	unknownSelectivity = 1.0 / 3
)

// size takes a distributed table's targets to be alike, and asks only one of them.
func (p *planner) size(t *Table) catalog.Size {
	p.plan.Estimated = true
	size := p.Statistics.Size(t.Candidates.Prefer(p.Layout.Up).Nth(0), t.Name)
	if t.Distribution != nil {
		size.Rows *= float64(t.Distribution.Targets.Len())
	}
	return size
}

// distinct estimates the number of different values in a column.
func (p *planner) distinct(n *pg.Node) float64 {
	column, _ := p.Statement.Column(n)
	return p.distinctOf(column)
}

func (p *planner) distinctOf(column parser.Column) float64 {
	t := p.tables[column.Source]
	if t == nil {
		return unknownDistinct
	}
	size := p.size(t)
	switch count, known := size.Distinct[column.Definition().Name]; {
	case !known && column.Definition().PrimaryKey:
		return max(size.Rows, 1)
	case !known:
		return unknownDistinct
	case count < 0:
		return max(-count*size.Rows, 1)
	default:
		return max(count, 1)
	}
}

// tableRows estimates the rows of a table that pass its own conditions.
func (p *planner) tableRows(t *Table) float64 {
	rows, known := p.filtered[t]
	if known {
		return rows
	}
	rows = p.size(t).Rows
	for _, f := range p.filtersOn(t.Source) {
		contents := p.Statement.Inspect(f.condition)
		if contents.Refs != nil && contents.Queries == nil &&
			!slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return ref.Column.Source != t.Source }) {
			rows *= p.selectivity(f.condition)
		}
	}
	p.filtered[t] = rows
	return rows
}

func (p *planner) selectivity(condition *pg.Node) float64 {
	e := condition.GetAExpr()
	if e == nil || e.Lexpr == nil {
		return unknownSelectivity
	}
	column := e.Lexpr
	if p.Statement.Ref(column) == nil {
		column = e.Rexpr
	}
	switch op := operator(e.Name); {
	case op == "=" && e.Kind == pg.A_Expr_Kind_AEXPR_OP:
		return 1 / p.distinct(column)
	case op == "=" && e.Kind == pg.A_Expr_Kind_AEXPR_IN:
		return min(float64(len(e.Rexpr.GetList().Items))/p.distinct(column), 1)
	case op == "=" && e.Kind == pg.A_Expr_Kind_AEXPR_OP_ANY:
		return min(10/p.distinct(column), 1)
	case op == "<>", op == "!~~", op == "!~~*":
		return 1
	case op == "~~", op == "~~*":
		return 0.1
	}
	return unknownSelectivity
}

// itemsRows estimates a join as following foreign keys from its largest table, thinned by the conditions on the others.
func (p *planner) itemsRows(items []*parser.Source) float64 {
	largest, share := 1.0, 1.0
	for _, item := range items {
		for leaf := range item.Leaves() {
			switch t, sub := p.tables[leaf], leaf.Subquery(); {
			case t != nil:
				all := max(p.size(t).Rows, 1)
				if largest = max(largest, all); !padded(leaf, item) {
					share *= min(p.tableRows(t)/all, 1)
				}
			case sub != nil && (sub.CTE == nil || !sub.CTE.Recursive):
				largest = max(largest, p.levelRows(sub))
			default:
				largest = max(largest, unknownRows)
			}
		}
	}
	return max(largest*share, 1)
}

func (p *planner) levelRows(q *parser.Query) float64 {
	if rows, known := p.estimates[q]; known {
		return rows
	}
	rows := p.itemsRows(q.From)
	for _, child := range q.Children {
		if isBranch(child) {
			rows += p.levelRows(child)
		}
		if p.inLists[child] { // it keeps its share of the rows
			rows *= min(p.levelRows(child)/p.distinct(child.SubLink.Testexpr), 1)
		}
	}
	if q.Aggregates {
		rows = min(rows, p.groups(q.GroupBy))
	}
	if count := q.Select.GetLimitCount(); count != nil {
		rows = min(rows, p.likely(count))
	}
	if kind := q.SubLink.GetSubLinkType(); kind == pg.SubLinkType_EXISTS_SUBLINK || kind == pg.SubLinkType_EXPR_SUBLINK {
		rows = 1
	}
	p.estimates[q] = rows
	return rows
}

func (p *planner) groups(keys []*pg.Node) float64 {
	groups := 1.0
	for _, key := range keys {
		groups *= p.distinct(key)
	}
	return groups
}

// likely returns the value that a count has in this text, as a guess for all texts of its shape.
func (p *planner) likely(count *pg.Node) float64 {
	if hole, _ := parser.HoleOf(count); hole.Kind == parser.LiteralHole {
		if value, err := strconv.ParseFloat(string(p.Statement.Shape.Source(hole.Index)), 64); err == nil {
			return value
		}
	}
	return unknownRows
}

func (p *planner) partRows(of part) float64 {
	if of.table != nil {
		return p.tableRows(of.table)
	}
	return p.levelRows(of.level)
}

func (p *planner) gatherRows(g *Gather) float64 {
	if g.Items == nil {
		return p.levelRows(g.Level)
	}
	rows := p.itemsRows(g.Items)
	for _, condition := range g.Filters {
		if list := p.Statement.SubLink(condition); p.inLists[list] {
			rows *= min(p.levelRows(list)/p.distinct(list.SubLink.Testexpr), 1)
		}
	}
	return rows
}
