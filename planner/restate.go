package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Restate rewrites the writes of a statement that New refused to spread into forms of the same meaning that it can.
// The tree must then be bound and planned anew. If the statement's kind changes, verb is the one for its command tag.
func Restate(in Input) (verb string, err error) {
	p, err := newPlanner(in)
	if err != nil {
		return "", err
	}
	root, late := p.Statement.Root, p.lateReturning()
	for _, q := range p.Statement.Queries {
		switch {
		case !p.writesTarget(q), q.Where.GetCurrentOfExpr() != nil:
		case q.Node.GetUpdateStmt() != nil && q == root && p.movesRows(q):
			verb, err = "UPDATE", p.restateMove(q)
		case q.Node.GetUpdateStmt() != nil, q.Node.GetDeleteStmt() != nil:
			if late == nil || q != root || p.needsHome(q, late) || p.seesOrder(q) {
				err = p.restateByRow(q)
			}
		case q.Node.GetInsertStmt() != nil:
			restateInsert(q)
		default:
			restateMerge(q)
		}
		if err != nil {
			return "", err
		}
	}
	if late != nil {
		verb = cmp.Or(verb, verbOf(root.Node))
		restateReturning(root, late)
	}
	return verb, nil
}

// lateReturning returns the statement's RETURNING list if its targets cannot evaluate it, and leaves the table's columns in its place.
func (p *planner) lateReturning() (late []*pg.Node) {
	root := p.Statement.Root
	if !p.writesTarget(root) || root.Node.GetMergeStmt() != nil || len(root.From) > 1 ||
		!slices.ContainsFunc(p.Statement.Inspect(*root.Returning...).Calls, func(call *parser.Call) bool { return !p.runsBesideWrite(call, root) }) {
		return nil
	}
	late, *root.Returning, root.Open = *root.Returning, nil, true
	for _, column := range root.Target.Columns {
		if column.Uses > 0 || slices.ContainsFunc(root.Refs, func(ref *parser.Ref) bool { return ref.Kind != parser.ColumnOf }) {
			*root.Returning = append(*root.Returning, parser.Item("", parser.ColumnRef(root.Target.Alias, column.Name)))
		}
	}
	if *root.Returning == nil {
		*root.Returning = []*pg.Node{parser.Item("", parser.Number(1))}
	}
	return late
}

func (p *planner) runsBesideWrite(call *parser.Call, write *parser.Query) bool {
	t := p.tables[write.Target]
	return p.places[call].Covers(t.Candidates) && p.parallel(call) && (!t.writtenCopies() || !volatile(call))
}

// needsHome reports whether a write has a call that its targets cannot make, outside its RETURNING list.
func (p *planner) needsHome(q *parser.Query, returning []*pg.Node) bool {
	late := p.Statement.Inspect(returning...).Calls
	return slices.ContainsFunc(q.Calls, func(call *parser.Call) bool { return !p.runsBesideWrite(call, q) && !slices.Contains(late, call) })
}

// restateReturning makes the write a CTE, under its table's name, and its RETURNING list a query over that.
func restateReturning(q *parser.Query, returning []*pg.Node) {
	var clause **pg.WithClause
	switch n := q.Node.Node.(type) {
	case *pg.Node_InsertStmt:
		clause = &n.InsertStmt.WithClause
	case *pg.Node_UpdateStmt:
		clause = &n.UpdateStmt.WithClause
	case *pg.Node_DeleteStmt:
		clause = &n.DeleteStmt.WithClause
	}
	with := cmp.Or(*clause, &pg.WithClause{})
	*clause, with.Ctes = nil, append(with.Ctes, parser.CTENode("returned#", &pg.Node{Node: q.Node.Node}))
	from := pg.MakeFullRangeVarNode("", "returned#", q.Target.Alias, 0)
	q.Node.Node = parser.Select(&pg.SelectStmt{WithClause: with, TargetList: returning, FromClause: []*pg.Node{from}}).Node
}

func verbOf(write *pg.Node) string {
	switch write.Node.(type) {
	case *pg.Node_InsertStmt:
		return "INSERT 0"
	case *pg.Node_UpdateStmt:
		return "UPDATE"
	}
	return "DELETE"
}

func tableNode(name *pg.RangeVar) *pg.Node {
	return &pg.Node{Node: &pg.Node_RangeVar{RangeVar: proto.CloneOf(name)}}
}

// typedFor returns a new value as a query can give it: a constant has the type that the column would give it.
func (p *planner) typedFor(value *pg.Node, column catalog.Column) (*pg.Node, error) {
	if value.GetSetToDefault() != nil { // the binder has spelled out any other default
		return parser.Expr("NULL::" + column.PlainTypeName)
	}
	if p.untyped(value) {
		return parser.Expr("$1::"+column.PlainTypeName, value)
	}
	return value, nil
}

// restateMove turns an UPDATE of the distribution key into a DELETE that feeds an INSERT, where nothing could tell the difference.
func (p *planner) restateMove(q *parser.Query) error {
	s, t := q.Node.GetUpdateStmt(), p.tables[q.Target]
	table, obstacle := q.Target.Table, ""
	switch {
	case table.Referenced:
		obstacle = "a foreign key refers to it"
	case table.RunsCode:
		obstacle = "it has triggers"
	case table.RowSecurity:
		obstacle = "it has row-level security"
	case slices.ContainsFunc(q.Assignments, func(a parser.Assignment) bool {
		return a.Value == nil || table.Columns[a.Column].Identity && (*a.Value).GetSetToDefault() != nil
	}):
		obstacle = "the statement sets part of a column, or several at once"
	}
	if obstacle != "" {
		return sqlerr.Unsupported(fmt.Sprintf("rows of %s cannot move to another target by a change of %s, since %s", t.Name, t.Key, obstacle),
			"Insert the new rows, repoint what refers to the old ones, and delete those.")
	}
	remove := &pg.DeleteStmt{Relation: proto.CloneOf(s.Relation), UsingClause: s.FromClause, WhereClause: s.WhereClause}
	insert := &pg.InsertStmt{
		Relation: s.Relation, ReturningList: s.ReturningList, Override: pg.OverridingKind_OVERRIDING_SYSTEM_VALUE,
		SelectStmt: parser.Select(&pg.SelectStmt{
			TargetList: []*pg.Node{parser.Item("", parser.Star())}, FromClause: []*pg.Node{pg.MakeSimpleRangeVarNode("moved#", 0)},
		}),
		WithClause: cmp.Or(s.WithClause, &pg.WithClause{}),
	}
	for i, column := range table.Columns {
		value := parser.ColumnRef(q.Target.Alias, column.Name)
		if j := slices.IndexFunc(q.Assignments, func(a parser.Assignment) bool { return a.Column == i }); j >= 0 {
			var err error
			if value, err = p.typedFor(*q.Assignments[j].Value, column); err != nil {
				return err
			}
		}
		if !column.Generated {
			remove.ReturningList, insert.Cols = append(remove.ReturningList, parser.Item(column.Name, value)), append(insert.Cols, parser.Item(column.Name, nil))
		}
	}
	insert.WithClause.Ctes = append(insert.WithClause.Ctes, parser.CTENode("moved#", &pg.Node{Node: &pg.Node_DeleteStmt{DeleteStmt: remove}}))
	q.Node.Node = &pg.Node_InsertStmt{InsertStmt: insert}
	return nil
}

// restateByRow has a subquery choose the rows of an UPDATE or DELETE, lock them and compute their new values,
// so that calls which the targets cannot make are made once. The write then finds its rows by their primary key.
func (p *planner) restateByRow(q *parser.Query) error {
	t, update := p.tables[q.Target], q.Node.GetUpdateStmt()
	chooser := &pg.SelectStmt{FromClause: []*pg.Node{tableNode(q.Target.RangeVar)}, WhereClause: q.Where}
	for _, item := range q.From[1:] {
		chooser.FromClause = append(chooser.FromClause, item.Node)
	}
	give := func(value *pg.Node) *pg.Node {
		name := "value#" + strconv.Itoa(len(chooser.TargetList)+1)
		chooser.TargetList = append(chooser.TargetList, parser.Item(name, value))
		return parser.ColumnRef(name)
	}
	var same []*pg.Node
	for _, column := range q.Target.Table.Columns {
		if column.PrimaryKey {
			key := func() *pg.Node { return parser.ColumnRef(q.Target.Alias, column.Name) }
			same = append(same, pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, parser.Names("="), key(), give(key()), 0))
		}
	}
	if same == nil {
		return sqlerr.Unsupported(fmt.Sprintf("this write to %s must be worked out at home, row by row, which takes a primary key", t.Name),
			"Add a primary key to the table, or use only what its targets can evaluate alike.")
	}
	for _, a := range q.Assignments {
		if a.Value != nil && (*a.Value).GetSetToDefault() == nil && !p.untyped(*a.Value) {
			*a.Value = give(*a.Value)
		}
	}
	lock := &pg.LockingClause{
		LockedRels: []*pg.Node{pg.MakeSimpleRangeVarNode(q.Target.Alias, 0)},
		Strength:   pg.LockClauseStrength_LCS_FORNOKEYUPDATE, WaitPolicy: pg.LockWaitPolicy_LockWaitBlock,
	}
	chooser.LockingClause = []*pg.Node{{Node: &pg.Node_LockingClause{LockingClause: lock}}}
	if q.Listed() {
		*q.Returning = nil
		for _, output := range q.Outputs {
			*q.Returning = append(*q.Returning, parser.Item(output.Name, output.Expr))
		}
		for _, ref := range p.Statement.Inspect(*q.Returning...).Refs {
			if ref.Level == q && ref.Kind == parser.ColumnOf && ref.Column.Source != q.Target {
				ref.Node.Node = give(&pg.Node{Node: ref.Node.Node}).Node
			}
		}
	}
	if len(q.From) > 1 && t.writtenCopies() {
		chooser = onePerKey(chooser, len(same))
	}
	from := []*pg.Node{parser.Subselect(parser.Select(chooser), &pg.Alias{Aliasname: "chosen#"})}
	if update != nil {
		update.FromClause, update.WhereClause = from, parser.And(same)
	} else {
		q.Node.GetDeleteStmt().UsingClause, q.Node.GetDeleteStmt().WhereClause = from, parser.And(same)
	}
	return nil
}

// onePerKey returns a query that keeps one of another's rows for each value of its first few columns.
func onePerKey(rows *pg.SelectStmt, keys int) *pg.SelectStmt {
	one := &pg.SelectStmt{FromClause: []*pg.Node{parser.Subselect(parser.Select(rows), &pg.Alias{Aliasname: "matches#"})}}
	for i, item := range rows.TargetList {
		name := item.GetResTarget().Name
		if one.TargetList = append(one.TargetList, parser.Item(name, parser.ColumnRef(name))); i < keys {
			one.DistinctClause = append(one.DistinctClause, parser.ColumnRef(name))
		}
	}
	return one
}

// restateInsert makes a query of one row of VALUES, and names the columns of a query whose own are not known.
func restateInsert(q *parser.Query) {
	s := q.Node.GetInsertStmt()
	switch rows := s.SelectStmt.GetSelectStmt().GetValuesLists(); {
	case q.NewRows == nil && len(rows) == 1:
		query, names := &pg.SelectStmt{}, s.Cols
		s.Cols = nil
		for i, cell := range rows[0].GetList().Items {
			if cell.GetSetToDefault() == nil {
				query.TargetList, s.Cols = append(query.TargetList, parser.Item("", cell)), append(s.Cols, names[i])
			}
		}
		s.SelectStmt = parser.Select(query)
	case q.NewRows != nil && q.NewRows.Open:
		query, alias := &pg.SelectStmt{}, &pg.Alias{Aliasname: "source"}
		for i := range cmp.Or(len(s.Cols), len(q.Target.Columns)) {
			name := "c" + strconv.Itoa(i+1)
			query.TargetList, alias.Colnames = append(query.TargetList, parser.Item("", parser.ColumnRef(name))), append(alias.Colnames, pg.MakeStrNode(name))
		}
		query.FromClause = []*pg.Node{parser.Subselect(s.SelectStmt, alias)}
		s.SelectStmt = parser.Select(query)
	}
}

// restateMerge makes a subquery of MERGE's source, with the columns that are known of it.
func restateMerge(q *parser.Query) {
	source := q.From[0].Left
	if source.Alias == "" || source.Node.GetRangeSubselect() != nil && !source.Open {
		return
	}
	query := &pg.SelectStmt{FromClause: []*pg.Node{{Node: source.Node.Node}}}
	for _, column := range source.Columns {
		query.TargetList = append(query.TargetList, parser.Item("", parser.ColumnRef(source.Alias, column.Name)))
	}
	source.Node.Node = parser.Subselect(parser.Select(query), &pg.Alias{Aliasname: source.Alias}).Node
}
