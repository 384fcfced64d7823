package plproxy

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
)

// A caller may choose among the connection strings that a function's author has written or stored, but may not write
// any part of one. No look at a string can tell the two apart, so the router reads the functions that give it.
//
// A function is a lookup if its arguments stand only where they select: in WHERE and its kin, in the conditions of
// CASE and IF, in subscripts, and as the arguments of other lookups. Whatever cannot be read counts as no lookup.

// A Routine is what home's catalog says of a function that CONNECT or CLUSTER may call.
type Routine struct {
	Name, Language string
	// Source is its body as a string, and Definition the statement that creates it.
	Source, Definition string
	// Arguments holds the names of its input arguments. InOut is true if one of them is an output too.
	Arguments []string
	InOut     bool
}

// Routines returns all that a call by some name could mean under any search path. schema is empty if the call gives none.
type Routines func(schema, name string) ([]Routine, error)

// TraceArguments sets f.OwnStrings if no argument can become part of a connection string. It must precede any sharing of f.
func (f *Function) TraceArguments(routines Routines) error {
	q := f.Place.Query
	if q == nil || q.Arguments == nil {
		f.OwnStrings = true
		return nil
	}
	t := &tracer{routines: routines, lookups: map[[2]string]bool{}}
	// Arguments reach a cluster's strings only by way of its name.
	f.OwnStrings = t.onlySelects("SELECT "+q.SQL(Parameter), Routine{}) || !f.Connects && t.isLookup("plproxy", "get_cluster_partitions")
	return t.err
}

// A tracer finds out which functions are lookups. It keeps its first error.
type tracer struct {
	routines Routines
	lookups  map[[2]string]bool // by schema and name
	err      error
}

// isLookup reports whether all functions of a name are.
func (t *tracer) isLookup(schema, name string) bool {
	key := [2]string{schema, name}
	if lookup, known := t.lookups[key]; known || t.err != nil {
		return lookup
	}
	t.lookups[key] = false // for one that calls itself
	routines, err := t.routines(schema, name)
	if err != nil {
		t.err = err
		return false
	}
	t.lookups[key] = len(routines) > 0 && !slices.ContainsFunc(routines, func(r Routine) bool { return !t.bodyOnlySelects(r) })
	return t.lookups[key]
}

func (t *tracer) bodyOnlySelects(r Routine) bool {
	switch {
	case r.Language == "sql" && r.Source == "": // RETURN or BEGIN ATOMIC
		return t.onlySelects(r.Definition, r)
	case r.Language == "sql":
		return t.onlySelects(r.Source, r)
	case r.Language == "plpgsql":
		return !r.InOut && t.plpgsqlOnlySelects(r)
	}
	return false
}

// onlySelects reports whether no argument of r can become part of what some SQL gives or stores.
func (t *tracer) onlySelects(sql string, r Routine) bool {
	var shape parser.Shape
	if shape.Scan([]byte(sql), true) != nil {
		return false
	}
	trees, err := parser.Parse(&shape)
	return err == nil && !t.carriesArgument(trees, r)
}

// carriesArgument reports whether an argument of r stands in some trees other than to select.
func (t *tracer) carriesArgument(trees []*pg.Node, r Routine) (carries bool) {
	selecting := map[*pg.Node]bool{}
	skip := func(nodes ...*pg.Node) {
		for _, n := range nodes {
			selecting[n] = true
		}
	}
	parser.Walk(pg.MakeListNode(trees), func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.Node:
			if selecting[m] {
				return false
			}
			carries = carries || m.GetParamRef() != nil
		case *pg.ColumnRef:
			carries = carries || r.mayBeArgument(parser.Strings(m.Fields)[0])
		case *pg.SelectStmt:
			skip(m.WhereClause, m.HavingClause, m.LimitCount, m.LimitOffset)
			skip(m.SortClause...)
		case *pg.JoinExpr:
			skip(m.Quals)
		case *pg.CaseExpr:
			skip(m.Arg)
		case *pg.CaseWhen:
			skip(m.Expr)
		case *pg.A_Indices:
			return false
		case *pg.FuncCall:
			carries = carries || t.carriesArgument(m.Args, r) && !t.isLookup(parser.SplitName(m.Funcname))
			skip(m.Args...)
		}
		return !carries
	})
	return carries
}

// mayBeArgument reports whether a reference that begins with some name may be to an argument.
func (r Routine) mayBeArgument(name string) bool {
	return name != "" && (name == r.Name || slices.Contains(r.Arguments, name))
}

// An expression is SQL in a PL/pgSQL body.
type expression struct {
	Query string
	// ParseMode is PostgreSQL's RawParseMode: zero for a statement, two for an expression, and more for an assignment.
	ParseMode int
	// selects is true if it is a condition, or goes only into a message.
	selects bool
}
