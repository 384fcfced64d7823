package stage

import (
	"cmp"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// function returns the PL/Proxy function that a call means, or nil if it means another.
func (s *stager) function(call *parser.Call) *plproxy.Function {
	f, known := s.functions[call.Node.GetFuncCall()]
	if known || s.err != nil {
		return f
	}
	if oid := s.overload(call); s.err == nil {
		for _, o := range call.Overloads {
			if o.OID == oid && o.Proxy {
				f, s.err = s.home.Function(oid)
			}
			if o.OID == oid && o.Proxy && o.Kind == "p" {
				s.refuse(call, "as a procedure", "Make it a function that returns void.")
			}
		}
	}
	if f != nil && !f.Executable {
		_, name := parser.SplitName(call.Node.GetFuncCall().Funcname)
		s.fail(sqlerr.New(pgerrcode.InsufficientPrivilege, "permission denied for function "+name, ""))
	}
	s.functions[call.Node.GetFuncCall()] = f
	return f
}

func (s *stager) overload(call *parser.Call) uint32 {
	if len(call.Overloads) == 1 {
		return call.Overloads[0].OID
	}
	var candidates, types []uint32
	var names []string
	for _, o := range call.Overloads {
		candidates = append(candidates, o.OID)
	}
	for _, arg := range call.Node.GetFuncCall().Args {
		named := arg.GetNamedArgExpr()
		types = append(types, s.typeOf(cmp.Or(named.GetArg(), arg), call.Query))
		names = append(names, named.GetName())
	}
	oid, err := s.home.Overload(candidates, types, names)
	s.fail(err)
	if oid == 0 {
		s.refuse(call, "without knowing which overload is meant", "Cast each argument to the type that the function takes.")
	}
	return oid
}

// typeOf returns the type of an expression of a level, or zero if home cannot tell it outside the statement.
func (s *stager) typeOf(expr *pg.Node, q *parser.Query) uint32 {
	if s.Untyped(expr) {
		return pgtype.UnknownOID
	}
	if cast := expr.GetTypeCast(); cast != nil {
		expr = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: s.expr("NULL"), TypeName: cast.TypeName}}}
	}
	// Each level around it that it may refer to becomes the FROM of a level around a scalar subquery.
	query := parser.SelectValue(expr)
	for refers := anyNode(func(n *pg.Node) bool { return n.GetColumnRef() != nil }, expr); refers; q = q.Parent {
		query.FromClause = fromOf(q)
		if slices.ContainsFunc(s.Inspect(expr).Calls, combinesRows) {
			query.GroupClause = slices.DeleteFunc(slices.Clone(q.GroupBy), func(n *pg.Node) bool { return n == nil })
			query.WindowClause = q.Select.GetWindowClause()
		}
		if q.SelfContained() {
			break
		}
		query = parser.SelectValue(scalar(query))
	}
	columns, err := s.columns(query, q)
	if err != nil {
		return 0
	}
	return columns[0].Type
}

// fromOf returns the items that a level reads, the table that it changes among them.
func fromOf(q *parser.Query) (items []*pg.Node) {
	for _, source := range q.From {
		if source == q.Target {
			items = append(items, &pg.Node{Node: &pg.Node_RangeVar{RangeVar: source.RangeVar}})
		} else if source.Node != nil {
			items = append(items, source.Node)
		}
	}
	return items
}

func scalar(query *pg.SelectStmt) *pg.Node {
	link := &pg.SubLink{SubLinkType: pg.SubLinkType_EXPR_SUBLINK, Subselect: parser.Select(query)}
	return &pg.Node{Node: &pg.Node_SubLink{SubLink: link}}
}

// columns describes a query that can read the CTEs that a level can.
func (s *stager) columns(query *pg.SelectStmt, q *parser.Query) ([]wire.Column, error) {
	for ; q != nil; q = q.Parent {
		with := &pg.WithClause{}
		for _, child := range q.Children {
			if child.CTE != nil {
				with.Ctes, with.Recursive = append(with.Ctes, child.CTE.Node), child.CTE.Recursive
			}
		}
		if with.Ctes != nil {
			query = parser.SelectAll(parser.Subselect(parser.Select(query), &pg.Alias{Aliasname: "s"}))
			query.WithClause = with
		}
	}
	return s.home.Columns(parser.Select(query))
}

// arguments returns a call's arguments in the order in which its function takes them, with the defaults.
func (s *stager) arguments(call *parser.Call) []*pg.Node {
	f := s.function(call)
	args := make([]*pg.Node, len(f.Arguments))
	for i, arg := range call.Node.GetFuncCall().Args {
		if named := arg.GetNamedArgExpr(); named != nil {
			i, arg = slices.IndexFunc(f.Arguments, func(a plproxy.Argument) bool { return a.Name == named.Name }), named.Arg
		}
		args[i] = arg
	}
	for i, arg := range args {
		if arg == nil {
			args[i] = s.expr(f.Arguments[i].Default)
		}
	}
	return args
}
