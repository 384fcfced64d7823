package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// A recipe computes an aggregate in two stages, with the type and the scale that PostgreSQL gives it.
type recipe struct {
	// parts holds the aggregates that targets compute, in which $1 is the argument. Nil means the call itself.
	parts []string
	// final combines the parts, which are $1, $2 and so on. Any %s in it is the first part's type.
	final string
}

var aggregateAliases = map[string]string{"variance": "var_samp", "stddev": "stddev_samp"}

// recipeFor returns the recipe for an aggregate whose argument has the given type.
func recipeFor(name string, argument uint32) recipe {
	const count, sum = "pg_catalog.count($1)", "pg_catalog.sum($1)"
	switch float := argument == pgtype.Float4OID || argument == pgtype.Float8OID; {
	case name == "count":
		return recipe{final: "COALESCE(pg_catalog.sum($1), 0)::bigint"}
	case name == "sum":
		return recipe{final: "pg_catalog.sum($1)::%s"}
	case !planner.Averages(name):
		return recipe{final: "pg_catalog." + name + "($1)"}
	case float:
		final := "pg_catalog.float8_" + cmp.Or(aggregateAliases[name], name)
		return recipe{[]string{"shunt.float_state($1)"}, final + "(shunt.float_combine($1))"}
	case name == "avg" && argument == pgtype.IntervalOID:
		return recipe{[]string{sum, count}, "pg_catalog.sum($1) / pg_catalog.sum($2)::double precision"}
	case name == "avg":
		return recipe{[]string{sum, count}, "pg_catalog.sum($1) / pg_catalog.sum($2)"}
	}
	return recipe{
		[]string{count, sum, "pg_catalog.sum($1::numeric * $1)"},
		fmt.Sprintf("shunt.variance(pg_catalog.sum($1), pg_catalog.sum($2), pg_catalog.sum($3), %t, %t)",
			!strings.HasSuffix(name, "_pop"), strings.HasPrefix(name, "stddev")),
	}
}

// A splitAggregate is a call whose parts are some columns of a gather.
type splitAggregate struct {
	calls []*pg.Node
	final string
	parts []int
}

func aggregateName(call *pg.Node) string {
	_, name := parser.SplitName(call.GetFuncCall().Funcname)
	return name
}

// group has a gather's query aggregate its rows. It returns all the columns to be gathered, and how to combine the aggregates.
func (r *rewriter) group(g *planner.Gather, pushed *pg.SelectStmt) ([]*planner.Carried, []splitAggregate) {
	carried := slices.Concat(g.Grouping.Keys, g.Columns)
	arguments := r.argumentTypes(g.Grouping.Aggregates, pushed)
	var aggregates []splitAggregate
	for _, calls := range g.Grouping.Aggregates {
		call := calls[0]
		f := call.GetFuncCall()
		how := recipeFor(aggregateName(call), arguments[call])
		parts := []*pg.Node{{Node: call.Node}}
		if how.parts != nil {
			parts = nil
			for _, sql := range how.parts {
				part := r.expr(sql, f.Args[0])
				part.GetFuncCall().AggFilter = f.AggFilter
				parts = append(parts, part)
			}
		}
		aggregate := splitAggregate{calls: calls, final: how.final}
		for _, part := range parts {
			aggregate.parts = append(aggregate.parts, len(carried))
			carried = append(carried, &planner.Carried{Name: fmt.Sprintf("part#%d.%d", len(r.Steps)+1, len(carried)+1), Expr: part})
		}
		aggregates = append(aggregates, aggregate)
	}
	for i := range g.Grouping.Keys {
		pushed.GroupClause = append(pushed.GroupClause, parser.Number(i+1))
	}
	if pushed.GroupClause == nil { // a target without rows must not make a group
		pushed.HavingClause = r.expr("pg_catalog.count(*) > 0")
	}
	return carried, aggregates
}

// argumentTypes returns the argument's type for each call whose recipe depends on it.
func (r *rewriter) argumentTypes(aggregates [][]*pg.Node, pushed *pg.SelectStmt) map[*pg.Node]uint32 {
	var calls []*pg.Node
	for _, alike := range aggregates {
		if planner.Averages(aggregateName(alike[0])) {
			calls = append(calls, alike[0])
		}
	}
	if len(calls) == 0 {
		return nil
	}
	query := &pg.SelectStmt{FromClause: pushed.FromClause, WithClause: pushed.WithClause}
	var names []string
	for i, call := range calls {
		names = append(names, parser.NumberedName(i))
		query.TargetList = append(query.TargetList, parser.Item(names[i], call.GetFuncCall().Args[0]))
	}
	arguments := map[*pg.Node]uint32{}
	for i, t := range r.types("("+r.deparse(parser.Select(query))+") s", names) {
		arguments[calls[i]] = t.Base
	}
	return arguments
}

// combine puts the second stage of an aggregate in its place.
func (r *rewriter) combine(aggregate splitAggregate, columns []column) {
	var parts []*pg.Node
	for _, i := range aggregate.parts {
		parts = append(parts, parser.ColumnRef(columns[i].name))
	}
	final := r.expr(strings.Replace(aggregate.final, "%s", columns[aggregate.parts[0]].Name, 1), parts...)
	if f := aggregate.calls[0].GetFuncCall(); len(f.Args) == 1 && columns[aggregate.parts[0]].Collation != "" {
		if explicit := f.Args[0].GetCollateClause(); explicit != nil { // a column's collation is only implicit
			final = &pg.Node{Node: &pg.Node_CollateClause{CollateClause: &pg.CollateClause{Arg: final, Collname: explicit.Collname}}}
		}
	}
	for _, call := range aggregate.calls {
		call.Node = final.Node
	}
}
