package body

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// A node is any part of a PL/pgSQL tree. The parser gives it only as JSON, keyed by the kinds of nodes.
type node = json.RawMessage

type expression struct {
	Query     string
	ParseMode int
}

// PostgreSQL's RawParseMode. The higher ones are assignments.
const (
	statementMode  = 0
	expressionMode = 2
)

// A variable is a whole record, a field of one, or neither.
type variable struct {
	Record struct{ Refname string }   `json:"PLpgSQL_rec"`
	Field  struct{ Fieldname string } `json:"PLpgSQL_recfield"`
}

type plpgsqlReader struct {
	*Uses
	variables []variable // by number
}

func (u *Uses) readPLpgSQL(create string) {
	tree, err := pg.ParsePlPgSqlToJSON(create)
	if err != nil {
		u.giveUp(fmt.Sprintf("its body cannot be parsed (%v)", err))
		return
	}
	r := plpgsqlReader{Uses: u}
	r.walk("", node(tree))
}

// walk visits each object under the key that leads to it.
func (r *plpgsqlReader) walk(key string, n node) {
	var list []node
	var object map[string]node
	switch {
	case json.Unmarshal(n, &list) == nil:
		for _, item := range list {
			r.walk(key, item)
		}
	case json.Unmarshal(n, &object) == nil:
		r.visit(key, n)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			r.walk(key, object[key])
		}
	}
}

func (r *plpgsqlReader) visit(key string, n node) {
	switch key {
	case "PLpgSQL_function":
		r.variables = decode[struct{ Datums []variable }](r, n).Datums
	case "PLpgSQL_expr":
		r.expression(decode[expression](r, n))
	case "PLpgSQL_type":
		if name := decode[struct{ Typname string }](r, n).Typname; !strings.Contains(name, "%") {
			r.readSQL("SELECT NULL::" + name)
		}
	case "PLpgSQL_stmt_assign", "PLpgSQL_stmt_foreach_a", "fields": // the last are those of an INTO list
		r.assignNumber(decode[struct{ Varno int }](r, n).Varno)
	case "PLpgSQL_diag_item":
		r.assignNumber(decode[struct{ Target int }](r, n).Target)
	case "target", "var": // of INTO, and of FOR
		r.assign(decode[variable](r, n))
	case "PLpgSQL_stmt_call": // it may have output arguments
		r.replacesRow = true
	case "PLpgSQL_stmt_return":
		returned := decode[struct{ Expr map[string]expression }](r, n).Expr["PLpgSQL_expr"].Query
		r.replacesRow = r.replacesRow || !isTriggerRow(returned) && !strings.EqualFold(returned, "null")
	case "PLpgSQL_stmt_dynexecute", "PLpgSQL_stmt_dynfors", "dynquery":
		r.giveUp("it runs dynamic SQL")
	case "PLpgSQL_stmt_commit", "PLpgSQL_stmt_rollback":
		r.giveUp("it ends transactions")
	}
}

func decode[T any](r *plpgsqlReader, n node) T {
	var value T
	if err := json.Unmarshal(n, &value); err != nil {
		r.giveUp(fmt.Sprintf("its body cannot be parsed (%v)", err))
	}
	return value
}

func (r *plpgsqlReader) assignNumber(number int) {
	if number < len(r.variables) {
		r.assign(r.variables[number])
	}
}

func (r *plpgsqlReader) assign(v variable) {
	r.assigned = append(r.assigned, v.Field.Fieldname)
	r.replacesRow = r.replacesRow || isTriggerRow(v.Record.Refname)
}

func isTriggerRow(name string) bool {
	return strings.EqualFold(name, "new") || strings.EqualFold(name, "old")
}

func (r *plpgsqlReader) expression(e expression) {
	switch e.ParseMode {
	case statementMode:
		r.readSQL(e.Query)
	case expressionMode:
		r.readSQL("SELECT " + e.Query)
	default:
		target, value, _ := strings.Cut(e.Query, "=")
		if _, subscripts, ok := strings.Cut(strings.TrimSuffix(target, ":"), "["); ok {
			r.readSQL("SELECT x[" + subscripts)
		}
		r.readSQL("SELECT " + value)
	}
}
