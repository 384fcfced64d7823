package stage

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// itemOf returns the item of FROM that a call is one of the functions of, or nil.
func itemOf(call *parser.Call) *parser.Source {
	for _, source := range call.Query.Sources {
		for _, function := range source.Node.GetRangeFunction().GetFunctions() {
			if function.GetList().Items[0] == call.Node {
				return source
			}
		}
	}
	return nil
}

// isolate gives each call in FROM a level of its own, under one that names its columns.
func (s *stager) isolate(calls []*parser.Call) (changed bool) {
	for _, call := range calls {
		source := itemOf(call)
		if source == nil || s.isolated[call.Query.Select] {
			continue
		}
		item, f := source.Node.GetRangeFunction(), s.function(call)
		if len(item.Functions) > 1 {
			s.refuse(call, "beside another function in ROWS FROM", "Give it an item of FROM to itself, WITH ORDINALITY.")
			return true
		}
		sample := proto.CloneOf(source.Node)
		args := &sample.GetRangeFunction().Functions[0].GetList().Items[0].GetFuncCall().Args
		*args = nil
		for _, argument := range f.Arguments {
			*args = append(*args, s.expr("NULL::"+typeName(argument.Type)))
		}
		columns, err := s.home.Columns(parser.Select(parser.SelectAll(sample)))
		if err != nil {
			s.fail(err)
			return true
		}
		if f.Dynamic() {
			s.functions[call.Node.GetFuncCall()] = f.WithColumns(s.definedColumns(item, columns))
		} else if f.Columns != nil && f.Result.OID != pgtype.RecordOID && !item.Ordinality {
			s.rowTypes[source.Node] = f.Result.SQL
		}
		s.isolated[s.listColumns(source, columns)], changed = true, true
	}
	return changed
}

// definedColumns returns the columns that a call's AS gives a record.
func (s *stager) definedColumns(item *pg.RangeFunction, described []wire.Column) (columns []plproxy.Column) {
	for i, definition := range slices.Concat(item.Coldeflist, item.Functions[0].GetList().Items[1].GetList().GetItems()) {
		t, err := s.home.Type(described[i].Type)
		s.fail(err)
		columns = append(columns, plproxy.Column{Name: definition.GetColumnDef().Colname, Type: t})
	}
	return columns
}

// listColumns replaces an item of FROM, whose columns the binder cannot list, by a subquery that lists them.
// It returns the level in there that holds the item.
func (s *stager) listColumns(source *parser.Source, columns []wire.Column) *pg.SelectStmt {
	level := parser.SelectAll(&pg.Node{Node: source.Node.Node})
	list, numbered := &pg.SelectStmt{}, &pg.Alias{Aliasname: "numbered#"}
	for i, column := range columns {
		name := parser.NumberedName(i)
		numbered.Colnames = append(numbered.Colnames, pg.MakeStrNode(name))
		list.TargetList = append(list.TargetList, parser.Item(column.Name, parser.ColumnRef(numbered.Aliasname, name)))
	}
	list.FromClause = []*pg.Node{parser.Subselect(parser.Select(level), numbered)}
	lateral := source.Subquery() == nil || source.Node.GetRangeSubselect().GetLateral()
	source.Node.Node = parser.Subselect(parser.Select(list), &pg.Alias{Aliasname: source.Alias}).Node
	source.Node.GetRangeSubselect().Lateral = lateral
	return level
}

// listColumnsOfItems has home list the columns of a host's items, so that every reference to them is known.
func (s *stager) listColumnsOfItems(host *parser.Query) (changed bool) {
	if host.Select == nil || s.isolated[host.Select] || host.From == nil || s.staged(host.From[0]) && len(host.From) == 1 {
		return false
	}
	for _, source := range host.Sources {
		if !source.Open || source.Node.GetRangeFunction() != nil && len(host.Sources) == 1 && s.hasPendingCall(source.Node) {
			continue
		}
		query := parser.SelectValue(s.expr(quote.Ident(cmp.Or(source.Alias, "?")) + ".*"))
		query.FromClause = host.Select.FromClause
		columns, err := s.columns(query, host)
		if err != nil {
			const message = "the router cannot list the columns of the items of FROM beside a PL/Proxy call: "
			s.fail(sqlerr.Unsupported(message+sqlerr.From(err).Message, "Give each item an alias of its own."))
			return true
		}
		s.listColumns(source, columns)
		changed = true
	}
	return changed
}

// staged reports whether an item is a stage.
func (s *stager) staged(item *parser.Source) bool {
	return slices.ContainsFunc(s.stages, func(stage *Stage) bool { return stage.Alias == item.Alias })
}

// hasPendingCall reports whether a call in the trees has yet to be staged.
func (s *stager) hasPendingCall(trees ...*pg.Node) bool {
	return anyNode(func(n *pg.Node) bool { return s.functions[n.GetFuncCall()] != nil }, trees...)
}

// typeRows gives back its type to the whole row of a function that returns a named composite type.
func (s *stager) typeRows() (changed bool) {
	s.KeepNames(func() {
		for _, q := range s.Queries {
			for _, ref := range q.Refs {
				source := ref.Column.Source
				if ref.Kind != parser.WholeRow || s.rowTypes[source.Node] == "" {
					continue
				}
				typed, err := parser.TypedRow(source.Alias, s.rowTypes[source.Node])
				s.fail(err)
				ref.Node.Node, changed = typed.GetNode(), true
			}
		}
	})
	return changed && s.err == nil
}

// expandFields spells out (f(x)).* as PostgreSQL does, with a call for each column.
func (s *stager) expandFields(call *parser.Call) bool {
	list := call.Query.Select.GetTargetList()
	i := slices.IndexFunc(list, func(item *pg.Node) bool {
		value := item.GetResTarget().Val
		return parser.IsStar(value) && value.GetAIndirection().GetArg() == call.Node && len(value.GetAIndirection().Indirection) == 1
	})
	if i < 0 {
		return false
	}
	var items []*pg.Node
	for _, column := range s.function(call).Columns {
		each := proto.CloneOf(call.Node)
		s.functions[each.GetFuncCall()] = s.function(call)
		items = append(items, parser.Item(column.Name, s.expr("($1)."+quote.Ident(column.Name), each)))
	}
	call.Query.Select.TargetList = slices.Concat(list[:i], items, list[i+1:])
	return true
}

// shareKeys puts its position in the place of a sort key that repeats an output with a call, which is made once for both.
func (s *stager) shareKeys(host *parser.Query) (changed bool) {
	keys := slices.Clone(host.Select.GetDistinctClause())
	for _, item := range host.Select.GetSortClause() {
		keys = append(keys, item.GetSortBy().Node)
	}
	for _, key := range keys {
		if !s.hasPendingCall(key) || host.Open {
			continue
		}
		if i := slices.IndexFunc(host.Outputs, func(o parser.Output) bool { return o.Expr != nil && s.Same(o.Expr, key) }); i >= 0 {
			key.Node, changed = parser.Number(i+1).Node, true
		}
	}
	return changed
}

// spellOutputs fixes the columns of a host, and of the levels in it that show its columns, before its items change.
func (s *stager) spellOutputs(host *parser.Query, call *parser.Call) {
	for q := range host.All() {
		shows := q == host || slices.ContainsFunc(host.Refs, func(ref *parser.Ref) bool { return ref.From == q })
		switch {
		case !shows || q.Select.GetTargetList() == nil || s.isolated[q.Select]:
		case q.Listed():
			q.SpellOutputs()
		case q == host:
			s.refuse(call, "beside a * whose columns it cannot list", "List the columns by name.")
		}
	}
	if host.Unsure {
		s.refuse(call, "where it cannot tell what a name refers to", "Write each column with its table's alias.")
	}
}

var betweenForms = map[pg.A_Expr_Kind]string{
	pg.A_Expr_Kind_AEXPR_BETWEEN:     "$1 >= $2 AND $3 <= $4",
	pg.A_Expr_Kind_AEXPR_NOT_BETWEEN: "$1 < $2 OR $3 > $4",
}

// expandRepeats writes out the comparisons that evaluate a call on their left more than once.
func (s *stager) expandRepeats() (changed bool) {
	parser.WalkNodes(s.Tree, func(n *pg.Node) bool {
		e := n.GetAExpr()
		list := e.GetRexpr().GetList().GetItems()
		if changed || len(list) < 2 || !s.hasPendingCall(e.Lexpr) {
			return !changed
		}
		if form, between := betweenForms[e.Kind]; between {
			n.Node, changed = s.expr(form, e.Lexpr, list[0], proto.CloneOf(e.Lexpr), list[1]).Node, true
		} else if e.Kind != pg.A_Expr_Kind_AEXPR_IN || e.Lexpr.GetRowExpr() != nil || s.Inspect(list...).Refs != nil {
			s.fail(sqlerr.Unsupported(
				"the router cannot call a PL/Proxy function on the left of this comparison, which evaluates it several times", ownSubquery))
		}
		return !changed
	})
	return changed
}
