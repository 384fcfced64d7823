package rewrite

import (
	"cmp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// gatherWrite replaces a CTE that changes rows by the rows that it returns.
func (r *rewriter) gatherWrite(g *planner.Gather, alias string) {
	q := g.Level
	rest, columns := &pg.SelectStmt{}, make([]column, len(q.Outputs))
	for i, output := range q.Outputs {
		columns[i].name = parser.NumberedName(i)
		rest.TargetList = append(rest.TargetList, parser.Item(output.Name, parser.ColumnRef(alias, columns[i].name)))
	}
	if *q.Returning == nil { // its rows are counted all the same
		*q.Returning = []*pg.Node{parser.Item("", parser.Number(1))}
	}
	typed, _ := numbered(r.deparse(returned(g)), len(columns))

	const written = `"written#"`
	values := r.takeValues(q, g.Route)
	query := &pg.SelectStmt{WithClause: cmp.Or(with(g), &pg.WithClause{}), FromClause: []*pg.Node{pg.MakeSimpleRangeVarNode("written#", 0)}}
	query.WithClause.Ctes = append(query.WithClause.Ctes, parser.CTENode("written#", q.Node))
	head := strings.TrimSuffix(r.deparse(parser.Select(query)), "SELECT FROM "+written)
	step := &Step{Gather: g}
	r.Steps = append(r.Steps, step)
	step.Query, _ = withValues(head+"TABLE "+written, values)
	from, _ := numbered("TABLE "+written, len(columns))
	step.Packed, step.Rows = withValues(head+r.pack(columns, typed)+from, values)

	rest.FromClause = []*pg.Node{r.standIn(g, columns, alias)}
	q.Node.Node = parser.Select(rest).Node
}

// returned returns a query with the columns of a write's RETURNING, which home can be asked about without writing.
func returned(g *planner.Gather) *pg.Node {
	q := g.Level
	query := &pg.SelectStmt{TargetList: *q.Returning, WithClause: with(g)}
	target := &pg.Node{Node: &pg.Node_RangeVar{RangeVar: q.Target.RangeVar}}
	for _, item := range q.From {
		switch {
		case item == q.Target:
			query.FromClause = append(query.FromClause, target)
		case item.Node == nil: // MERGE
			query.FromClause = append(query.FromClause, item.Left.Node, target)
		default:
			query.FromClause = append(query.FromClause, item.Node)
		}
	}
	return parser.Select(query)
}

// takeValues returns the rows of a route's INSERT if they are divided among targets, and leaves a hole in their place.
func (r *rewriter) takeValues(q *parser.Query, route *planner.Route) []string {
	if route.Write == nil || len(route.Write.Rows) < 2 {
		return nil
	}
	rows, err := takeRows(q.Node.GetInsertStmt())
	r.fail(err)
	return rows
}

func takeRows(insert *pg.InsertStmt) ([]string, error) {
	rows, err := parser.DeparseRows(insert.SelectStmt.GetSelectStmt().ValuesLists)
	hole := pg.MakeListNode([]*pg.Node{parser.Hole{Kind: parser.RowsHole}.Node()})
	insert.SelectStmt = parser.Select(&pg.SelectStmt{ValuesLists: []*pg.Node{hole}})
	return rows, err
}

// withValues returns a statement with all the rows that were taken from it, and if any were, the means to give it only some.
func withValues(sql string, values []string) (*parser.Template, *parser.RowTemplate) {
	if values == nil {
		return parser.NewTemplate(sql), nil
	}
	rows := parser.NewRowTemplate(sql, values)
	return rows.With(func(int) bool { return true }), rows
}

// wholeTemplate writes a statement that one database runs. It only reads the tree, which sessions may be sharing by now.
func wholeTemplate(tree *pg.Node) (_ *parser.Template, err error) {
	var values []string
	insert := tree.GetInsertStmt()
	if rows := insert.GetSelectStmt().GetSelectStmt(); len(rows.GetValuesLists()) > 1 && parser.PlainValues(rows) {
		own := &pg.InsertStmt{
			WithClause: insert.WithClause, Relation: insert.Relation, Cols: insert.Cols, Override: insert.Override,
			SelectStmt: insert.SelectStmt, OnConflictClause: insert.OnConflictClause, ReturningList: insert.ReturningList,
		}
		if values, err = takeRows(own); err != nil {
			return nil, err
		}
		tree = &pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: own}}
	}
	sql, err := parser.Deparse(tree)
	whole, _ := withValues(sql, values)
	return whole, err
}
