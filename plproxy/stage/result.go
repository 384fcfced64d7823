package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/quote"
)

// putResult replaces a call by what reads its result from the named columns of its stage.
func (s *stager) putResult(at *site, f *plproxy.Function, results []string) {
	values := make([]string, len(results))
	for i, name := range results {
		text := fmt.Sprintf("(%s::pg_catalog.text[])[1]", quote.Ident(name))
		if f.Set {
			text = fmt.Sprintf("pg_catalog.unnest(%s::pg_catalog.text[])", quote.Ident(name))
		}
		values[i] = text + "::" + typeName(f.Outputs[i].Type)
	}
	if source := itemOf(at.Call); source != nil {
		s.putRows(source, values)
		return
	}
	s.KeepNames(func() {
		if path := at.parent.GetAIndirection().GetIndirection(); path != nil && at.parent.GetAIndirection().Arg == at.Node {
			field := func(c plproxy.Column) bool { return c.Name == path[0].GetString_().GetSval() }
			if i := slices.IndexFunc(f.Columns, field); i >= 0 && len(path) == 1 {
				at.parent.Node = s.expr(values[i]).Node
				return
			}
		}
		at.Node.Node = s.expr(rowOf(f, values, quote.Ident(results[0]))).Node
	})
}

// typeName returns a type as SQL. With their schema, two would be deparsed as the forms that have a length of one.
func typeName(t plproxy.Type) string {
	if t.OID == pgtype.BPCharOID || t.OID == pgtype.BitOID || t.OID == pgtype.QCharOID {
		return strings.TrimPrefix(t.SQL, "pg_catalog.")
	}
	return t.SQL
}

// rowOf returns the SQL of a function's result as one value. called is NULL if a strict function was not.
func rowOf(f *plproxy.Function, values []string, called string) string {
	row := fmt.Sprintf("ROW(%s)::%s", strings.Join(values, ", "), f.Result.SQL)
	switch {
	case f.Scalar():
		return values[0]
	case f.Result.OID == pgtype.RecordOID: // only a subquery gives a record's fields their names
		for i, column := range f.Columns {
			values[i] += " AS " + quote.Ident(column.Name)
		}
		if row = fmt.Sprintf(`(SELECT "row#" FROM (SELECT %s) "row#")`, strings.Join(values, ", ")); f.Set {
			row = "pg_catalog.unnest(ARRAY" + row + ")"
		}
	}
	if f.Set {
		return row
	}
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", called, row)
}

// putRows makes the level that isolates a call give the values.
func (s *stager) putRows(source *parser.Source, values []string) {
	level, sql := source.Query.Select, "SELECT "+strings.Join(values, ", ")
	rows, err := parser.ParseQuery(sql)
	if err != nil {
		s.fail(err)
		return
	}
	name := s.names.Fresh("rows")
	level.TargetList = []*pg.Node{parser.Item("", s.expr(quote.Ident(name)+".*"))}
	if source.Node.GetRangeFunction().Ordinality {
		level.TargetList = append(level.TargetList, parser.Item("", s.expr("pg_catalog.row_number() OVER ()")))
	}
	source.Node.Node = parser.Subselect(rows, &pg.Alias{Aliasname: name}).Node
	source.Node.GetRangeSubselect().Lateral = true
}

// bareOutputs returns the position in a call's result of each of the statement's columns, if that is all that the statement gives.
func (s *stager) bareOutputs(at *site, calls int) (outputs []int) {
	root, f := s.Root, s.function(at.Call)
	plain := parser.Select(&pg.SelectStmt{TargetList: root.Select.GetTargetList(), FromClause: root.Select.GetFromClause()})
	if calls > 1 || s.stages != nil || !proto.Equal(s.Tree, plain) {
		return nil
	}
	source := itemOf(at.Call)
	switch {
	case at.Query == root && root.From == nil && len(root.Outputs) == 1 && root.Outputs[0].Expr == at.Node && f.Scalar():
		return []int{0}
	case source == nil || source.Node.GetRangeFunction().Ordinality || at.Query.Parent.Parent != root ||
		len(root.Sources) != 1 || at.Query.Parent.Reader == nil || root.Open:
		return nil
	}
	for _, output := range root.Outputs {
		column, ok := s.Column(output.Expr)
		if !ok {
			return nil
		}
		outputs = append(outputs, column.Index)
	}
	return outputs
}
