package parser

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// target binds the table that a write changes. No CTE hides it, and a view stays as it is.
func (b *binder) target(name *pg.RangeVar, q *Query) visible {
	q.Target = &Source{Query: q}
	q.Sources = append(q.Sources, q.Target)
	b.table(q.Target, name)
	return visible{source: q.Target, byName: true, columns: true}
}

// rowsOf binds the part that UPDATE and DELETE share.
func (b *binder) rowsOf(with **pg.WithClause, table *pg.RangeVar, from []*pg.Node, where *pg.Node, sc *scope) {
	b.with(with, sc)
	sc.names = append(sc.names, b.target(table, sc.query))
	sc.query.From = append(sc.query.From, sc.query.Target)
	b.from(from, sc)
	b.where(where, sc)
}

func (b *binder) update(s *pg.UpdateStmt, sc *scope) {
	b.rowsOf(&s.WithClause, s.Relation, s.FromClause, s.WhereClause, sc)
	b.set(s.TargetList, sc)
	b.returning(&s.ReturningList, sc)
}

func (b *binder) delete(s *pg.DeleteStmt, sc *scope) {
	b.rowsOf(&s.WithClause, s.Relation, s.UsingClause, s.WhereClause, sc)
	sc.query.Deletes = true
	b.returning(&s.ReturningList, sc)
}

func (b *binder) returning(list *[]*pg.Node, sc *scope) {
	sc.query.Returning = list
	b.outputs(*list, sc)
}

// set binds the items of SET.
func (b *binder) set(items []*pg.Node, sc *scope) {
	q := sc.query
	for _, item := range items {
		target := item.GetResTarget()
		multiple := target.Val.GetMultiAssignRef()
		if row := multiple.GetSource().GetRowExpr(); row != nil && !slices.ContainsFunc(row.Args, IsStar) {
			target.Val, multiple = row.Args[multiple.Colno-1], nil
		}
		a := Assignment{Column: q.tableColumn(target.Name), Value: &target.Val, Updates: true}
		if multiple != nil || target.Indirection != nil {
			a.Value = nil
		} else if target.Val.GetSetToDefault() != nil && a.Column >= 0 && !q.Target.Table.Columns[a.Column].Identity {
			if value := b.defaultOf(q, a.Column); value != nil {
				target.Val = value
			}
		}
		b.expr(sc, append(target.Indirection, target.Val)...)
		q.Assignments = append(q.Assignments, a)
	}
}

// tableColumn returns the position of a column of the changed table, or -1.
func (q *Query) tableColumn(name string) int { return q.Target.find(name) }

// defaultOf returns a column's default as an unbound expression, or nil if it has none.
func (b *binder) defaultOf(q *Query, column int) *pg.Node {
	sql := q.Target.Table.Columns[column].Default
	if sql == "" {
		return nil
	}
	value, err := ParseExpr(sql)
	b.fail(err)
	b.fetch(value)
	return value
}

func (b *binder) insert(s *pg.InsertStmt, sc *scope) {
	q := sc.query
	b.with(&s.WithClause, sc)
	target := b.target(s.Relation, q)
	q.From = append(q.From, q.Target)

	source := s.SelectStmt.GetSelectStmt()
	if source == nil || PlainValues(source) {
		b.insertValues(s, sc)
	} else {
		b.insertQuery(s, sc)
	}
	sc.names = []visible{target}
	if conflict := s.OnConflictClause; conflict != nil {
		excluded := &Source{Query: q, Alias: "excluded"}
		for _, column := range q.Target.Columns {
			excluded.add(column.Name)
		}
		inner := sc.with([]visible{target, {source: excluded, byName: true}})
		b.set(conflict.TargetList, inner)
		b.expr(inner, conflict.WhereClause)
	}
	b.returning(&s.ReturningList, sc)
}

// PlainValues reports whether a query is a VALUES list and nothing more.
func PlainValues(s *pg.SelectStmt) bool {
	return s.ValuesLists != nil && s.WithClause == nil && s.SortClause == nil && s.LimitCount == nil && s.LimitOffset == nil
}

func (b *binder) insertValues(s *pg.InsertStmt, sc *scope) {
	lists := s.SelectStmt.GetSelectStmt().GetValuesLists()
	if lists == nil { // DEFAULT VALUES
		lists = []*pg.Node{pg.MakeListNode(nil)}
	}
	rows := make([]*[]*pg.Node, len(lists))
	for i, list := range lists {
		rows[i] = &list.GetList().Items
	}
	b.newRows(&s.Cols, &s.Override, rows, sc, true)
	if s.Cols != nil {
		s.SelectStmt = Select(&pg.SelectStmt{ValuesLists: lists})
	}
}

// newRows binds the rows that INSERT or MERGE adds, with their defaults spelled out.
func (b *binder) newRows(names *[]*pg.Node, override *pg.OverridingKind, rows []*[]*pg.Node, sc *scope, cells bool) {
	q := sc.query
	columns, defaults := b.insertColumns(q, names, len(*rows[0]), override)
	for _, row := range rows {
		for i, column := range columns {
			if i == len(*row) {
				*row = append(*row, nil)
			}
			if cell := (*row)[i]; cell == nil || cell.GetSetToDefault() != nil && defaults[column] != nil {
				(*row)[i] = defaults[column]
				q.overrideIdentity(column, override)
			}
		}
		b.list(sc, *row)
		for i, column := range columns {
			q.assignNew(column, &(*row)[i], (*names)[i], *override, cells)
		}
	}
}

// DefaultOutput names the defaults that are added to the select list of INSERT's query.
const DefaultOutput = "default#"

func (b *binder) insertQuery(s *pg.InsertStmt, sc *scope) {
	q := sc.query
	source := b.level(s.SelectStmt, q)
	b.query(source, sc)
	q.NewRows = source
	if source.Open {
		q.Inserts++
		for column := range q.Target.Columns {
			q.Assignments = append(q.Assignments, Assignment{Column: column})
		}
		return
	}
	columns, defaults := b.insertColumns(q, &s.Cols, len(source.Outputs), &s.Override)
	// The defaults join the query's own select list if they can, since around it a quoted constant would become text.
	given, list := len(source.Outputs), source.Select
	extended := list.TargetList != nil && list.DistinctClause == nil
	if !extended && len(columns) > given {
		list = SelectAll(Subselect(source.Node, &pg.Alias{Aliasname: "source"}))
		s.SelectStmt = Select(list)
	}
	for i, column := range columns {
		value := defaults[column]
		if i < given {
			value = source.Outputs[i].Expr
		} else {
			q.overrideIdentity(column, &s.Override)
			item := Item(DefaultOutput, value)
			list.TargetList = append(list.TargetList, item)
			if extended {
				b.outputs([]*pg.Node{item}, &scope{query: source})
			} else {
				b.expr(sc, value)
			}
		}
		q.assignNew(column, &value, s.Cols[i], s.Override, false)
		q.Assignments[len(q.Assignments)-1].Output = i
	}
}

// insertColumns completes the list of names, of which the statement gives values for the first few.
// It adds those that have a default, and returns the positions of all and the table's defaults.
func (b *binder) insertColumns(q *Query, names *[]*pg.Node, given int, override *pg.OverridingKind) ([]int, map[int]*pg.Node) {
	var columns []int
	q.Inserts++
	listed := *names != nil
	for _, name := range *names {
		columns = append(columns, q.tableColumn(name.GetResTarget().Name))
	}
	defaults := map[int]*pg.Node{}
	for i, column := range q.Target.Columns {
		if !q.Target.Table.Columns[i].Identity || *override != pg.OverridingKind_OVERRIDING_USER_VALUE {
			defaults[i] = b.defaultOf(q, i)
		}
		if !listed && i < given || defaults[i] != nil && !slices.Contains(columns, i) {
			*names = append(*names, Item(column.Name, nil))
			columns = append(columns, i)
		}
	}
	return columns, defaults
}

// overrideIdentity lets a write give an identity column the value that it would have got by itself.
func (q *Query) overrideIdentity(column int, override *pg.OverridingKind) {
	if q.Target.Table.Columns[column].Identity {
		*override = pg.OverridingKind_OVERRIDING_SYSTEM_VALUE
	}
}

func (q *Query) assignNew(column int, value **pg.Node, name *pg.Node, override pg.OverridingKind, cell bool) {
	ignored := override == pg.OverridingKind_OVERRIDING_USER_VALUE && column >= 0 && q.Target.Table.Columns[column].Identity
	if *value == nil || ignored || name.GetResTarget().Indirection != nil {
		value = nil
	}
	q.Assignments = append(q.Assignments, Assignment{Column: column, Value: value, Cell: cell})
}

// merge binds MERGE as the join that it is.
func (b *binder) merge(s *pg.MergeStmt, sc *scope) {
	q := sc.query
	b.with(&s.WithClause, sc)
	target := b.target(s.Relation, q)
	source, names := b.source(s.SourceRelation, sc)
	sc.names = append(slices.Clip(names), target)
	b.expr(sc, s.JoinCondition)

	// It keeps the unmatched rows of a side only if some action is for them.
	join := &pg.JoinExpr{Jointype: pg.JoinType_JOIN_INNER, Quals: s.JoinCondition}
	keep := func(side pg.JoinType) {
		if join.Jointype != pg.JoinType_JOIN_INNER && join.Jointype != side {
			side = pg.JoinType_JOIN_FULL
		}
		join.Jointype = side
	}
	q.From = append(q.From, joinOf(source, q.Target, join))
	for _, n := range s.MergeWhenClauses {
		clause, inner := n.GetMergeWhenClause(), sc
		switch clause.MatchKind {
		case pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE:
			keep(pg.JoinType_JOIN_RIGHT)
			inner = sc.with([]visible{target})
		case pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_TARGET:
			inner = sc.with(names)
			if clause.CommandType == pg.CmdType_CMD_INSERT {
				keep(pg.JoinType_JOIN_LEFT)
			}
		default:
		}
		b.expr(inner, clause.Condition)
		q.Deletes = q.Deletes || clause.CommandType == pg.CmdType_CMD_DELETE
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			b.newRows(&clause.TargetList, &clause.Override, []*[]*pg.Node{&clause.Values}, inner, false)
		} else {
			b.set(clause.TargetList, inner)
		}
	}
	b.returning(&s.ReturningList, sc)
}
