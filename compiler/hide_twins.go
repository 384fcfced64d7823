package compiler

import (
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// Home's catalogs describe twins, with their guards and without their rows.
// A statement that asks about these is rewritten, so that it gets the answer of one PostgreSQL.

// guardRows gives, for each catalog that lists the guards, a column and the condition on it that the other rows meet.
var guardRows = map[mapping.Name]struct{ column, others string }{
	{Schema: "pg_catalog", Object: "pg_trigger"}:       {"tgname", "$1 <> 'shunt_twin'"},
	{Schema: "pg_catalog", Object: "pg_statistic_ext"}: {"stxname", "NOT pg_catalog.starts_with($1, 'shunt_twin_')"},
	{Schema: "information_schema", Object: "triggers"}: {"trigger_name", "$1 <> 'shunt_twin'"},
}

// A standIn is a function in the shunt schema that replaces PostgreSQL's of the same name. Its fields say what it must be given.
type standIn struct {
	// kinds holds those of the relations to measure, as in pg_class.relkind.
	kinds string
	// all is true if all relations must be measured, since its argument does not name one.
	all       bool
	snapshots bool
}

var standIns = map[string]standIn{
	"pg_relation_size":       {kinds: "r"},
	"pg_table_size":          {kinds: "r"},
	"pg_indexes_size":        {kinds: "r"},
	"pg_total_relation_size": {kinds: "r"},
	"pg_database_size":       {kinds: "r", all: true},
	"pg_sequence_last_value": {kinds: "S"},
	"pg_get_sequence_data":   {kinds: "S"},
	"pg_export_snapshot":     {snapshots: true},
	"pg_get_viewdef":         {},
}

var functionCall = regexp.MustCompile(`\bpg_\w+\(`)

// callsStandIn reports whether a view calls a function that has a stand-in, and so must be expanded.
func (c *compilation) callsStandIn(view *catalog.Relation) bool {
	return len(c.Layout.Relations) > 0 && slices.ContainsFunc(functionCall.FindAllString(view.View.Definition, -1), func(call string) bool {
		_, has := standIns[strings.TrimSuffix(call, "(")]
		return has
	})
}

// hideTwins changes a statement's tree if need be.
func (c *compilation) hideTwins(statement *parser.Statement) (*parser.Statement, error) {
	h := twinHider{Statement: statement}
	for _, source := range statement.Tables {
		h.hideGuards(source)
		h.hideSchemaFromDumps(source)
	}
	if h.changed && h.err == nil {
		h.Statement, h.err = c.rebind(statement.Tree)
	}
	if h.err != nil {
		return nil, h.err
	}
	for _, call := range h.Calls { // each stays bound to PostgreSQL's function, which runs at home too
		h.replaceCall(call)
	}
	c.restated = c.restated || h.changed
	h.Inquiry = parser.Inquiry{Storage: h.storage(), Snapshots: h.snapshots}
	return h.Statement, h.err
}

// A twinHider rewrites one statement. It keeps its first error.
type twinHider struct {
	*parser.Statement
	standIn // what all the calls need
	// named holds the calls' arguments that name a relation by a constant.
	named   []*pg.Node
	changed bool
	err     error
}

// expr is parser.Expr, for a change to the tree.
func (h *twinHider) expr(sql string, args ...*pg.Node) *pg.Node {
	expr, err := parser.Expr(sql, args...)
	h.changed = true
	if err != nil {
		h.err = err
		return parser.Number(0)
	}
	return expr
}

// hideGuards adds a condition to a catalog. Unlike a subquery, that leaves it its system columns and its row type.
func (h *twinHider) hideGuards(source *parser.Source) {
	rows, lists := guardRows[source.Table.Name]
	if !lists || source.Query.Select == nil {
		return
	}
	i := slices.IndexFunc(source.Table.Columns, func(c catalog.Column) bool { return c.Name == rows.column })
	condition := h.expr(rows.others, parser.ColumnRef(source.Alias, source.Columns[i].Name))
	if s := source.Query.Select; source.Parent == nil {
		s.WhereClause = parser.And(append(parser.Conjuncts(s.WhereClause), condition))
		return
	}
	noColumns := parser.Subselect(parser.Select(&pg.SelectStmt{}), &pg.Alias{Aliasname: "shunt " + source.Alias})
	source.Node.Node = pg.MakeJoinExprNode(pg.JoinType_JOIN_INNER, &pg.Node{Node: source.Node.Node}, noColumns, condition).Node
}

// hideSchemaFromDumps shows pg_dump the shunt schema as pg_shunt, which it skips as a system schema.
// pg_dump is recognized by its reading the tableoid of pg_namespace, since its application_name can be anything.
func (h *twinHider) hideSchemaFromDumps(source *parser.Source) {
	if source.Table.Name != (mapping.Name{Schema: "pg_catalog", Object: "pg_namespace"}) {
		return
	}
	reads := func(column string) (nodes []*pg.Node) {
		for _, ref := range source.Query.Refs {
			if _, name := parser.SplitName(ref.Node.GetColumnRef().GetFields()); ref.Column.Source == source && name == column {
				nodes = append(nodes, ref.Node)
			}
		}
		return nodes
	}
	if reads("tableoid") == nil {
		return
	}
	h.KeepNames(func() {
		for _, n := range reads("nspname") {
			n.Node = h.expr("COALESCE(NULLIF($1, 'shunt'), 'pg_shunt')", n).Node
		}
	})
}

func (h *twinHider) replaceCall(call *parser.Call) {
	f := call.Node.GetFuncCall()
	if f == nil || call.Any(func(o *catalog.Overload) bool { return !o.BuiltIn() }) {
		return
	}
	_, name := parser.SplitName(f.Funcname)
	if name == "current_query" { // home may be running other SQL than the client's
		h.KeepNames(func() {
			call.Node.Node = h.expr("pg_catalog.concat($1::pg_catalog.text)", parser.Hole{Kind: parser.QueryTextHole}.Node()).Node
		})
		return
	}
	needs, has := standIns[name]
	if !has {
		return
	}
	f.Funcname = parser.Names("shunt", name)
	h.changed = true
	switch {
	case needs.snapshots:
		f.Args = []*pg.Node{parser.Hole{Kind: parser.SnapshotsHole}.Node()}
		h.snapshots = true
	case needs.kinds != "":
		if !strings.Contains(h.kinds, needs.kinds) {
			h.kinds += needs.kinds
		}
		h.all = h.all || needs.all || !namesRelation(f.Args[0])
		if !h.all {
			h.named = append(h.named, h.expr("$1::pg_catalog.regclass", f.Args[0]))
		}
		f.Args = slices.Insert(f.Args, 0, parser.Hole{Kind: parser.MeasuresHole}.Node())
	}
}

// namesRelation reports whether an argument is a literal or a parameter, cast at most to regclass.
func namesRelation(arg *pg.Node) bool {
	if cast := arg.GetTypeCast(); cast != nil {
		_, to := parser.SplitName(cast.TypeName.Names)
		return to == "regclass" && namesRelation(cast.Arg)
	}
	return arg.GetParamRef() != nil || arg.GetAConst() != nil
}

// storage returns the query for what is to be measured, or nil if nothing is.
func (h *twinHider) storage() *parser.Template {
	if h.kinds == "" {
		return nil
	}
	relations := &pg.Node{Node: &pg.Node_AArrayExpr{AArrayExpr: &pg.A_ArrayExpr{Elements: h.named}}}
	if h.all {
		relations = h.expr("NULL")
	}
	call := h.expr("shunt.storage('{"+strings.Join(strings.Split(h.kinds, ""), ",")+"}', $1)", relations)
	sql, err := parser.Deparse(parser.Select(&pg.SelectStmt{TargetList: []*pg.Node{parser.Item("", call)}}))
	if err != nil {
		h.err = err
	}
	return parser.NewTemplate(sql)
}
