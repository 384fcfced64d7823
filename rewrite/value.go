package rewrite

import (
	"slices"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// Value returns the query by which home evaluates one of the plan's values.
func (s *Script) Value(value *planner.Value) (*parser.Template, error) {
	query, ok := s.values.Load(value.Index)
	if !ok {
		write := sync.OnceValues(func() (*parser.Template, error) { return valueQuery(value) })
		query, _ = s.values.LoadOrStore(value.Index, Lazy(write))
	}
	return query.(Lazy)()
}

func valueQuery(value *planner.Value) (*parser.Template, error) {
	expr := value.Expr
	if value.TypeName != "" {
		var err error
		if expr, err = parser.Expr("$1::"+value.TypeName, expr); err != nil {
			return nil, err
		}
	}
	return wholeTemplate(parser.Select(parser.SelectValue(expr)))
}

// compute writes the query for the values that home evaluates before the statement runs.
func (r *rewriter) compute() {
	var rows []*pg.Node
	texts := map[planner.Computed]*pg.Node{} // a default is one expression, however many rows it is in
	for _, c := range r.plan.Computed {
		if texts[c] == nil {
			texts[c] = r.expr(exactText("$1::"+c.TypeName, c.TypeName), c.Expr)
		}
		rows = append(rows, pg.MakeListNode([]*pg.Node{texts[c]}))
	}
	if rows != nil {
		values, err := parser.DeparseRows(rows)
		r.fail(err)
		r.Computed = parser.NewTemplate("VALUES " + strings.Join(values, ", "))
	}
}

// exactText returns the SQL for a value as text that reads back the same under any settings.
func exactText(value, typeName string) string {
	if slices.Contains([]string{"smallint", "integer", "bigint", "numeric", "text", "uuid"}, typeName) {
		return value + "::text" // which is much faster
	}
	return "shunt.exact_text(" + value + ")"
}
