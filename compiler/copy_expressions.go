package compiler

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A CopyDefault is a default that is not left to the databases that store the rows.
type CopyDefault struct {
	// Position is that of its field. If the file has that field, the default is used only for the DEFAULT marker.
	Position int
	// Values is a query that gives $1 values of the default, each as the file would have it before any quoting.
	Values Part
	// Volatile is true if each row needs a value of its own. Home can then run Values.
	Volatile bool
}

func (l *loadCompilation) planDefaults() error {
	for _, column := range l.table.Columns {
		position := slices.Index(l.columns, column.Name)
		if column.Default == "" || position >= 0 && l.Format.Default == nil {
			continue
		}
		planned, err := l.planDefault(column)
		switch {
		case err != nil:
			return err
		case planned == nil:
			continue
		case position < 0:
			position = l.Columns + len(l.Added)
			l.Added = append(l.Added, column.Name)
		}
		planned.Position = position
		l.Defaults = append(l.Defaults, *planned)
	}
	return nil
}

// planDefault returns nil if a column's default can be left to the databases that store the rows.
func (l *loadCompilation) planDefault(column catalog.Column) (*CopyDefault, error) {
	tree, err := parser.ParseQuery("SELECT " + column.Default)
	if err != nil {
		return nil, err
	}
	calls, err := l.callsIn(tree)
	if err != nil {
		return nil, err
	}
	anyCall := func(test func(*parser.Call) bool) bool { return slices.ContainsFunc(calls, test) }
	d := &CopyDefault{Volatile: anyCall(isVolatile)}
	required := column.Name == l.key || l.copied() && anyCall(mayVary)
	foreign, clock := required || anyCall(l.belongsToHome), anyCall(readsClock)
	if !foreign && (!clock || d.Volatile && l.Databases == atHome) { // home cannot answer while it loads
		return nil, nil
	}
	if d.Values, err = l.defaultValues(column); err != nil {
		return nil, err
	}
	if plan := d.Values.Program.Query().Plan; d.Volatile && !plan.Whole.Has(mapping.Home) {
		if !required {
			return nil, nil
		}
		return nil, sqlerr.Unsupported(
			fmt.Sprintf("the default of column %q must be evaluated once for all of %s, and home cannot", column.Name, l.Table),
			"Give the column in the file.")
	}
	l.Verbatim = l.Verbatim && !foreign
	l.Clock = l.Clock || clock
	return d, nil
}

func (l *loadCompilation) defaultValues(column catalog.Column) (Part, error) {
	value := "(" + column.Default + ")::" + column.PlainTypeName
	switch family, _ := datum.FamilyOf(column.Type); {
	case l.Format.Kind == copydata.Binary:
	case family == datum.Integer, family == datum.UUID: // these print alike under any settings, and are the most common
		value += "::pg_catalog.text"
	case l.Encoding != "":
		value = "pg_catalog.convert_to(shunt.exact_text(" + value + "), " + quote.Literal(l.Encoding) + ")"
	default:
		value = "shunt.exact_text(" + value + ")"
	}
	sql := "SELECT " + value + " FROM pg_catalog.generate_series(1, $1::pg_catalog.int4)"
	if strings.Contains(sql, `\`) { // deparsed strings read alike whatever standard_conforming_strings is
		tree, err := parser.ParseQuery(sql)
		if err == nil {
			sql, err = parser.Deparse(tree)
		}
		if err != nil {
			return Part{}, err
		}
	}
	return l.ownPart(sql)
}

// planWhere leaves the condition to the databases that store the rows, with the transaction's clock put in.
func (l *loadCompilation) planWhere(tree *pg.Node) error {
	s := tree.GetCopyStmt()
	if s.WhereClause == nil {
		return nil
	}
	parser.Lift(tree, l.Shape)
	from := []*pg.Node{{Node: &pg.Node_RangeVar{RangeVar: s.Relation}}}
	filter := parser.Select(&pg.SelectStmt{FromClause: from, WhereClause: s.WhereClause})
	statement, err := l.bindAlone(filter)
	if err != nil {
		return err
	}
	for _, call := range statement.Calls {
		copiesMayDiffer := l.copied() && isVolatile(call)
		targetsLackIt := l.Databases != atHome && l.isUnmappedCode(call)
		if l.belongsToHome(call) || copiesMayDiffer || targetsLackIt {
			return sqlerr.Unsupported(
				fmt.Sprintf("the WHERE of this COPY uses %s, which the targets of %s cannot each evaluate", call.Name, l.Table),
				"Copy into a temporary table, and filter with INSERT ... SELECT.")
		}
	}
	const restated = false
	script, err := rewrite.New(&planner.Plan{Statement: statement}, nil, typer{l.compilation}, restated)
	if err != nil {
		return err
	}
	sql, err := parser.Deparse(parser.Select(&pg.SelectStmt{WhereClause: s.WhereClause}))
	l.Where = parser.NewTemplate(strings.TrimPrefix(sql, "SELECT"))
	l.Clock = l.Clock || script.Clock
	return err
}

func (l *loadCompilation) bindAlone(query *pg.Node) (*parser.Statement, error) {
	return parser.Bind(query, query, l.Shape, l.Home, func(*catalog.Relation) bool { return false })
}

func (l *loadCompilation) callsIn(query *pg.Node) ([]*parser.Call, error) {
	statement, err := l.bindAlone(query)
	return statement.Calls, err
}

// belongsToHome reports whether a built-in call would mean something else on the table's targets.
func (l *loadCompilation) belongsToHome(call *parser.Call) bool {
	switch {
	case l.Databases == atHome:
		return false
	case call.Is(catalog.Sequence):
		return call.Sequence == nil || planner.Placed(l.Layout, call.Sequence.Name) == nil
	case call.Is(catalog.OneDatabase):
		return l.Databases.Len() > 1
	}
	homeOnly := func(o *catalog.Overload) bool { return o.BuiltIn() && o.Class() == catalog.HomeOnly }
	return call.Class == catalog.HomeOnly || call.Any(homeOnly)
}

// isUnmappedCode reports whether a call may be of a user's function that has its meaning only at home.
func (l *loadCompilation) isUnmappedCode(call *parser.Call) bool {
	return call.Any(func(o *catalog.Overload) bool {
		return o.Class() == catalog.HomeOnly && !l.Layout.Functions[o.Name].Covers(l.Databases)
	})
}

func isVolatile(call *parser.Call) bool { return call.Any((*catalog.Overload).Volatile) }

func readsClock(call *parser.Call) bool { return call.Is(catalog.Clock) }

// mayVary reports whether two databases might give a call different results.
func mayVary(call *parser.Call) bool {
	return call.Any(func(o *catalog.Overload) bool { return o.Volatility != "i" })
}
