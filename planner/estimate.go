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

// An estimator guesses numbers of rows. Its answers choose between plans that are all right.
type estimator struct {
	*analysis
	statistics Statistics
	// consulted is true once the statistics have been asked.
	consulted bool
	// These hold what levelRows and tableRows have returned.
	byLevel map[*parser.Query]float64
	byTable map[*Table]float64
}

func newEstimator(an *analysis, statistics Statistics) *estimator {
	return &estimator{analysis: an, statistics: statistics, byLevel: map[*parser.Query]float64{}, byTable: map[*Table]float64{}}
}

// size takes a distributed table's targets to be alike, and asks only one of them.
func (e *estimator) size(t *Table) catalog.Size {
	e.consulted = true
	size := e.statistics.Size(t.Candidates.Prefer(e.Layout.Up).Nth(0), t.Name)
	if t.Distribution != nil {
		size.Rows *= float64(t.Distribution.Targets.Len())
	}
	return size
}

// distinct estimates the number of different values in a column.
func (e *estimator) distinct(n *pg.Node) float64 {
	column, _ := e.Statement.Column(n)
	return e.distinctOf(column)
}

func (e *estimator) distinctOf(column parser.Column) float64 {
	t := e.tables[column.Source]
	if t == nil {
		return unknownDistinct
	}
	size := e.size(t)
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
func (e *estimator) tableRows(t *Table) float64 {
	rows, known := e.byTable[t]
	if known {
		return rows
	}
	rows = e.size(t).Rows
	for _, f := range e.filtersOn(t.Source) {
		contents := e.Statement.Inspect(f.condition)
		if contents.Refs != nil && contents.Queries == nil &&
			!slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return ref.Column.Source != t.Source }) {
			rows *= e.selectivity(f.condition)
		}
	}
	e.byTable[t] = rows
	return rows
}

func (e *estimator) selectivity(condition *pg.Node) float64 {
	expr := condition.GetAExpr()
	if expr == nil || expr.Lexpr == nil {
		return unknownSelectivity
	}
	column := expr.Lexpr
	if e.Statement.Ref(column) == nil {
		column = expr.Rexpr
	}
	switch op := operator(expr.Name); {
	case op == "=" && expr.Kind == pg.A_Expr_Kind_AEXPR_OP:
		return 1 / e.distinct(column)
	case op == "=" && expr.Kind == pg.A_Expr_Kind_AEXPR_IN:
		return min(float64(len(expr.Rexpr.GetList().Items))/e.distinct(column), 1)
	case op == "=" && expr.Kind == pg.A_Expr_Kind_AEXPR_OP_ANY:
		return min(10/e.distinct(column), 1)
	case op == "<>", op == "!~~", op == "!~~*":
		return 1
	case op == "~~", op == "~~*":
		return 0.1
	}
	return unknownSelectivity
}

// itemsRows estimates a join as following foreign keys from its largest table, thinned by the conditions on the others.
func (e *estimator) itemsRows(items []*parser.Source) float64 {
	largest, share := 1.0, 1.0
	for _, item := range items {
		for leaf := range item.Leaves() {
			switch t, sub := e.tables[leaf], leaf.Subquery(); {
			case t != nil:
				all := max(e.size(t).Rows, 1)
				largest = max(largest, all)
				if !padded(leaf, item) {
					share *= min(e.tableRows(t)/all, 1)
				}
			case sub != nil && (sub.CTE == nil || !sub.CTE.Recursive):
				largest = max(largest, e.levelRows(sub))
			default:
				largest = max(largest, unknownRows)
			}
		}
	}
	return max(largest*share, 1)
}

func (e *estimator) levelRows(q *parser.Query) float64 {
	if rows, known := e.byLevel[q]; known {
		return rows
	}
	rows := e.itemsRows(q.From)
	for _, child := range q.Children {
		if isBranch(child) {
			rows += e.levelRows(child)
		}
		if e.inLists[child] { // it keeps its share of the rows
			rows *= min(e.levelRows(child)/e.distinct(child.SubLink.Testexpr), 1)
		}
	}
	if q.Aggregates {
		rows = min(rows, e.groups(q.GroupBy))
	}
	if count := q.Select.GetLimitCount(); count != nil {
		rows = min(rows, e.guessCount(count))
	}
	if kind := q.SubLink.GetSubLinkType(); kind == pg.SubLinkType_EXISTS_SUBLINK || kind == pg.SubLinkType_EXPR_SUBLINK {
		rows = 1
	}
	e.byLevel[q] = rows
	return rows
}

func (e *estimator) groups(keys []*pg.Node) float64 {
	groups := 1.0
	for _, key := range keys {
		groups *= e.distinct(key)
	}
	return groups
}

// guessCount returns the value that a count has in this text, as a guess for all texts of its shape.
func (e *estimator) guessCount(count *pg.Node) float64 {
	if hole, _ := parser.HoleOf(count); hole.Kind == parser.LiteralHole {
		if value, err := strconv.ParseFloat(string(e.Statement.Shape.Source(hole.Index)), 64); err == nil {
			return value
		}
	}
	return unknownRows
}

func (e *estimator) partRows(of part) float64 {
	if of.table != nil {
		return e.tableRows(of.table)
	}
	return e.levelRows(of.level)
}

func (e *estimator) gatherRows(g *Gather) float64 {
	if g.Items == nil {
		return e.levelRows(g.Level)
	}
	rows := e.itemsRows(g.Items)
	for _, condition := range g.Filters {
		if list := e.Statement.SubLink(condition); e.inLists[list] {
			rows *= min(e.levelRows(list)/e.distinct(list.SubLink.Testexpr), 1)
		}
	}
	return rows
}

// slowToRescan reports whether a part is a table that a subquery would scan, with no index, once for each outer row.
func (e *estimator) slowToRescan(of part) bool {
	if of.table == nil {
		return false
	}
	q := of.table.Source.Query
	return q.Rescanned() && !q.InExists() && e.tableRows(of.table) > fragmentCost
}

// worthSending reports whether sending some rows to a route's databases costs less than what it spares.
func worthSending(rows float64, to *Route, spared float64) bool {
	databases := 1
	if to.Anchor != nil {
		databases = to.Anchor.Distribution.Targets.Len()
	}
	return (rows+fragmentCost)*float64(databases) < spared
}

// fragmentCost is the cost of one more request to a database, in rows moved.
const fragmentCost = 50
