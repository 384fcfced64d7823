package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
)

// A KeyChange is an UPDATE that assigns a table's distribution key.
type KeyChange struct {
	Table *Table
	// before and after say which keys the rows have and get. Nil means any.
	before, after Condition
}

// Targets returns the targets that may have the rows before the change, and after it.
func (c *KeyChange) Targets(keys Keys) (from, to mapping.Set) {
	targets := func(rows Condition) mapping.Set {
		if rows == nil {
			return c.Table.Distribution.Targets
		}
		return rows.targets(c.Table.Distribution, keys)
	}
	return targets(c.before), targets(c.after)
}

// KeyChanged is in the message of the error that a statement from RestateInPlace raises if a row's key would change.
const KeyChanged = "pgshunt must move a row whose key changes"

// RestateInPlace rewrites a KeyChange so that it leaves each key as it is, and fails if that is not what the client asked for.
// Many programs assign every column of a row, and most of their updates then need not delete and insert it.
// It reports false if a failed attempt could leave a trace, or if reading the key could change the result.
func RestateInPlace(in Input) (bool, error) {
	an, err := analyze(in.Statement, in.Layout)
	if err != nil {
		return false, err
	}
	root := an.Statement.Root
	key, _ := an.tables[root.Target].key()
	i := slices.IndexFunc(root.Assignments, func(a parser.Assignment) bool { return a.Column == key.Index })
	value, column := root.Assignments[i].Value, key.Definition()
	if value == nil || (*value).GetSetToDefault() != nil || root.Target.Table.RowSecurity || in.Stages != nil || !an.canRunAgain(i) {
		return false, nil
	}
	asText := ""
	if an.tables[root.Target].Distribution.Family == datum.Numeric { // 1.0 equals 1.00, but is stored otherwise
		asText = "::pg_catalog.text"
	}
	// SQL cannot raise an error, but current_setting does for an unknown name.
	name := quote.Ident(root.Target.Alias, column.Name)
	*value, err = parser.Expr(fmt.Sprintf(
		"CASE WHEN pg_catalog.current_setting(CASE WHEN $1::%[1]s%[2]s IS DISTINCT FROM %[3]s%[2]s THEN '%[4]s' ELSE 'role' END) IS NULL "+
			"THEN %[3]s ELSE %[3]s END", column.PlainTypeName, asText, name, KeyChanged), *value)
	return err == nil, err
}

// canRunAgain reports whether an UPDATE can be undone and repeated unnoticed, given which of its assignments is the key's.
// Its volatile calls must then have no effect, as clock_timestamp() has none, and no say in which rows get which keys.
func (an *analysis) canRunAgain(keyAssignment int) bool {
	var values []*pg.Node
	for i, a := range an.Statement.Root.Assignments {
		if i != keyAssignment && a.Value != nil {
			values = append(values, *a.Value)
		}
	}
	inValues := an.Statement.Inspect(values...).Calls
	mayHaveEffect := func(o *catalog.Overload) bool { return !o.BuiltIn() || o.Class() != catalog.Portable }
	return !slices.ContainsFunc(an.Statement.Calls, func(call *parser.Call) bool {
		return call.Volatile() && (call.Any(mayHaveEffect) || !slices.Contains(inValues, call))
	})
}

// keepsKey reports whether a new value is the key itself. ON CONFLICT finds a row only by a constraint that has the key.
func (an *analysis) keepsKey(value *pg.Node, key parser.Column) bool {
	if cases := value.GetCaseExpr(); cases.GetDefresult() != nil {
		changes := func(when *pg.Node) bool { return !an.keepsKey(when.GetCaseWhen().Result, key) }
		return an.keepsKey(cases.Defresult, key) && !slices.ContainsFunc(cases.Args, changes)
	}
	column, ok := an.Statement.Column(value)
	return ok && column.Index == key.Index &&
		(column.Source == key.Source || column.Source.Alias == "excluded" && column.Source.Node == nil)
}

// FollowsRows reports whether the statement must find the latest version of each of t's rows, which a KeyChange may have moved.
func (t *Table) FollowsRows() bool {
	switch source := t.Source; {
	case t.Key == "" || source.Table.Referenced: // its rows never move
		return false
	case source.IsTarget():
		return source.Query.Node.GetInsertStmt() == nil
	default:
		return source.Lock != nil && source.Lock.WaitPolicy != pg.LockWaitPolicy_LockWaitSkip
	}
}
