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
	an, err := analyze(in.Statement, in.Layout)
	if err != nil {
		return "", err
	}
	r := &restater{an}
	root, forHome := r.Statement.Root, r.takeReturningForHome()
	for _, q := range r.Statement.Queries {
		switch {
		case !r.writesTarget(q), q.Where.GetCurrentOfExpr() != nil:
		case q.Node.GetUpdateStmt() != nil && q == root && r.movesRows(q):
			verb, err = "UPDATE", r.restateMove(q)
		case q.Node.GetUpdateStmt() != nil, q.Node.GetDeleteStmt() != nil:
			if forHome == nil || q != root || r.needsHome(q, forHome) || r.dependsOnRowOrder(q) {
				err = r.restateByRow(q)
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
	if forHome != nil {
		verb = cmp.Or(verb, verbOf(root.Node))
		restateReturning(root, forHome)
	}
	return verb, nil
}

// A restater changes the tree, and so outdates its own analysis of each write that it has restated.
type restater struct{ *analysis }

// takeReturningForHome returns the statement's RETURNING list if its targets cannot evaluate it, and otherwise nil.
// It leaves the table's columns in the list's place.
func (r *restater) takeReturningForHome() []*pg.Node {
	root := r.Statement.Root
	if !r.writesTarget(root) || root.Node.GetMergeStmt() != nil || len(root.From) > 1 {
		return nil
	}
	returning := *root.Returning
	foreign := func(call *parser.Call) bool { return !r.runsBesideWrite(call, root) }
	if !slices.ContainsFunc(r.Statement.Inspect(returning...).Calls, foreign) {
		return nil
	}
	needsAll := slices.ContainsFunc(root.Refs, func(ref *parser.Ref) bool { return ref.Kind != parser.ColumnOf })
	var columns []*pg.Node
	for _, column := range root.Target.Columns {
		if column.Uses > 0 || needsAll {
			columns = append(columns, parser.Item("", parser.ColumnRef(root.Target.Alias, column.Name)))
		}
	}
	if columns == nil {
		columns = []*pg.Node{parser.Item("", parser.Number(1))}
	}
	*root.Returning, root.Open = columns, true
	return returning
}

func (an *analysis) runsBesideWrite(call *parser.Call, write *parser.Query) bool {
	t := an.tables[write.Target]
	return an.callPlaces[call].Covers(t.Candidates) && an.runsInParallel(call) && (!t.writtenCopies() || !call.Volatile())
}

// needsHome reports whether a write has a call that its targets cannot make, outside its RETURNING list.
func (an *analysis) needsHome(q *parser.Query, returning []*pg.Node) bool {
	returned := an.Statement.Inspect(returning...).Calls
	return slices.ContainsFunc(q.Calls, func(call *parser.Call) bool {
		return !an.runsBesideWrite(call, q) && !slices.Contains(returned, call)
	})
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
func (an *analysis) typedFor(value *pg.Node, column catalog.Column) (*pg.Node, error) {
	if value.GetSetToDefault() != nil { // the binder has spelled out any other default
		return parser.Expr("NULL::" + column.PlainTypeName)
	}
	if an.Statement.Untyped(value) {
		return parser.Expr("$1::"+column.PlainTypeName, value)
	}
	return value, nil
}

// restateMove turns an UPDATE of the distribution key into a DELETE that feeds an INSERT, where nothing could tell the difference.
func (r *restater) restateMove(q *parser.Query) error {
	update, t := q.Node.GetUpdateStmt(), r.tables[q.Target]
	if why := whyNotMovable(q); why != "" {
		return sqlerr.Unsupported(fmt.Sprintf("rows of %s cannot move to another target by a change of %s, since %s", t.Name, t.Key, why),
			"Insert the new rows, repoint what refers to the old ones, and delete those.")
	}
	remove := &pg.DeleteStmt{Relation: proto.CloneOf(update.Relation), UsingClause: update.FromClause, WhereClause: update.WhereClause}
	insert := &pg.InsertStmt{
		WithClause:    cmp.Or(update.WithClause, &pg.WithClause{}),
		Relation:      update.Relation,
		Override:      pg.OverridingKind_OVERRIDING_SYSTEM_VALUE,
		SelectStmt:    parser.Select(parser.SelectAll(pg.MakeSimpleRangeVarNode("moved#", 0))),
		ReturningList: update.ReturningList,
	}
	for i, column := range q.Target.Table.Columns {
		if column.Generated {
			continue
		}
		value := parser.ColumnRef(q.Target.Alias, column.Name)
		if j := slices.IndexFunc(q.Assignments, func(a parser.Assignment) bool { return a.Column == i }); j >= 0 {
			var err error
			if value, err = r.typedFor(*q.Assignments[j].Value, column); err != nil {
				return err
			}
		}
		remove.ReturningList = append(remove.ReturningList, parser.Item(column.Name, value))
		insert.Cols = append(insert.Cols, parser.Item(column.Name, nil))
	}
	moved := parser.CTENode("moved#", &pg.Node{Node: &pg.Node_DeleteStmt{DeleteStmt: remove}})
	insert.WithClause.Ctes = append(insert.WithClause.Ctes, moved)
	q.Node.Node = &pg.Node_InsertStmt{InsertStmt: insert}
	return nil
}

// whyNotMovable returns "" if deleting and inserting an UPDATE's rows does what the UPDATE would.
func whyNotMovable(q *parser.Query) string {
	table := q.Target.Table
	unknownValue := func(a parser.Assignment) bool {
		return a.Value == nil || table.Columns[a.Column].Identity && (*a.Value).GetSetToDefault() != nil
	}
	switch {
	case table.Referenced:
		return "a foreign key refers to it"
	case table.RunsCode:
		return "it has triggers"
	case table.RowSecurity:
		return "it has row-level security"
	case slices.ContainsFunc(q.Assignments, unknownValue):
		return "the statement sets part of a column, or several at once"
	}
	return ""
}

// restateByRow has a subquery choose the rows of an UPDATE or DELETE, lock them and compute their new values,
// so that calls which the targets cannot make are made once. The write then finds its rows by their primary key.
func (r *restater) restateByRow(q *parser.Query) error {
	t, update := r.tables[q.Target], q.Node.GetUpdateStmt()
	rows := &pg.SelectStmt{FromClause: []*pg.Node{tableNode(q.Target.RangeVar)}, WhereClause: q.Where}
	for _, item := range q.From[1:] {
		rows.FromClause = append(rows.FromClause, item.Node)
	}
	compute := func(value *pg.Node) *pg.Node {
		name := "value#" + strconv.Itoa(len(rows.TargetList)+1)
		rows.TargetList = append(rows.TargetList, parser.Item(name, value))
		return parser.ColumnRef(name)
	}
	var sameKey []*pg.Node
	for _, column := range q.Target.PrimaryKey() {
		key := func() *pg.Node { return parser.ColumnRef(q.Target.Alias, column.Definition().Name) }
		sameKey = append(sameKey, pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, parser.Names("="), key(), compute(key()), 0))
	}
	if sameKey == nil {
		return sqlerr.Unsupported(fmt.Sprintf("this write to %s must be worked out at home, row by row, which takes a primary key", t.Name),
			"Add a primary key to the table, or use only what its targets can evaluate alike.")
	}
	for _, a := range q.Assignments {
		if a.Value == nil || (*a.Value).GetSetToDefault() != nil {
			continue
		}
		if r.Statement.Untyped(*a.Value) && r.Statement.Call(*a.Value) == nil { // unlike 'now', it reads the same everywhere
			continue
		}
		value, err := r.typedFor(*a.Value, q.Target.Table.Columns[a.Column])
		if err != nil {
			return err
		}
		*a.Value = compute(value)
	}
	lock := &pg.LockingClause{
		LockedRels: []*pg.Node{pg.MakeSimpleRangeVarNode(q.Target.Alias, 0)},
		Strength:   pg.LockClauseStrength_LCS_FORNOKEYUPDATE, WaitPolicy: pg.LockWaitPolicy_LockWaitBlock,
	}
	rows.LockingClause = []*pg.Node{{Node: &pg.Node_LockingClause{LockingClause: lock}}}
	if q.Listed() {
		*q.Returning = nil
		for _, output := range q.Outputs {
			*q.Returning = append(*q.Returning, parser.Item(output.Name, output.Expr))
		}
		for _, ref := range r.Statement.Inspect(*q.Returning...).Refs {
			if ref.Level == q && ref.Kind == parser.ColumnOf && ref.Column.Source != q.Target {
				ref.Node.Node = compute(&pg.Node{Node: ref.Node.Node}).Node
			}
		}
	}
	if len(q.From) > 1 && t.writtenCopies() {
		rows = onePerKey(rows, len(sameKey))
	}
	from := []*pg.Node{parser.Subselect(parser.Select(rows), &pg.Alias{Aliasname: "chosen#"})}
	if update != nil {
		update.FromClause, update.WhereClause = from, parser.And(sameKey)
	} else {
		q.Node.GetDeleteStmt().UsingClause, q.Node.GetDeleteStmt().WhereClause = from, parser.And(sameKey)
	}
	return nil
}

// onePerKey returns a query that keeps one of another's rows for each value of its first few columns.
func onePerKey(rows *pg.SelectStmt, keys int) *pg.SelectStmt {
	one := &pg.SelectStmt{FromClause: []*pg.Node{parser.Subselect(parser.Select(rows), &pg.Alias{Aliasname: "matches#"})}}
	for i, item := range rows.TargetList {
		name := item.GetResTarget().Name
		one.TargetList = append(one.TargetList, parser.Item(name, parser.ColumnRef(name)))
		if i < keys {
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
				query.TargetList = append(query.TargetList, parser.Item("", cell))
				s.Cols = append(s.Cols, names[i])
			}
		}
		s.SelectStmt = parser.Select(query)
	case q.NewRows != nil && q.NewRows.Open:
		query, alias := &pg.SelectStmt{}, &pg.Alias{Aliasname: "source"}
		for i := range cmp.Or(len(s.Cols), len(q.Target.Columns)) {
			name := parser.NumberedName(i)
			query.TargetList = append(query.TargetList, parser.Item("", parser.ColumnRef(name)))
			alias.Colnames = append(alias.Colnames, pg.MakeStrNode(name))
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
