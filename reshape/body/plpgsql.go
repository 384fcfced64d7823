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

// fields holds what matters here of every kind of node.
type fields struct {
	Query     string
	ParseMode int
	Typname   string
	Fieldname string
	Refname   string
	Varno     int
	NewVarno  int `json:"new_varno"`
	Expr      struct {
		Expr struct{ Query string } `json:"PLpgSQL_expr"`
	}
}

// PostgreSQL's RawParseMode. The higher ones are assignments.
const (
	statementMode  = 0
	expressionMode = 2
)

type plpgsqlReader struct {
	*Uses
	newRow int // the number of the variable NEW, or zero outside a trigger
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

func (r *plpgsqlReader) walk(kind string, n node) {
	var list []node
	var object map[string]node
	switch {
	case json.Unmarshal(n, &list) == nil:
		for _, item := range list {
			r.walk("", item)
		}
	case json.Unmarshal(n, &object) == nil:
		r.visit(kind, n)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if key != "datums" || r.newRow == 0 {
				r.walk(key, object[key])
			} else {
				r.declarations(object[key])
			}
		}
	}
}

// declarations walks a trigger's variables. NEW is among them, which does not assign to it.
func (r *plpgsqlReader) declarations(datums node) {
	replacesRow := r.replacesRow
	r.walk("", datums)
	r.replacesRow = replacesRow
}

func (r *plpgsqlReader) visit(kind string, n node) {
	var f fields
	if err := json.Unmarshal(n, &f); err != nil {
		r.giveUp(fmt.Sprintf("its body cannot be parsed (%v)", err))
	}
	switch kind {
	case "PLpgSQL_function":
		r.newRow = f.NewVarno
	case "PLpgSQL_expr":
		r.expression(f.Query, f.ParseMode)
	case "PLpgSQL_type":
		if !strings.Contains(f.Typname, "%") {
			r.readSQL("SELECT NULL::" + f.Typname)
		}
	case "PLpgSQL_recfield": // made only for a field that is assigned to
		r.assigned = append(r.assigned, f.Fieldname)
	case "PLpgSQL_rec":
		r.replacesRow = r.replacesRow || f.Refname == "new"
	case "PLpgSQL_stmt_assign", "PLpgSQL_stmt_foreach_a":
		r.replacesRow = r.replacesRow || r.newRow != 0 && (f.Varno == r.newRow || f.Varno == r.newRow+1)
	case "PLpgSQL_stmt_return":
		r.replacesRow = r.replacesRow || !slices.Contains([]string{"new", "old", "null", ""}, strings.ToLower(f.Expr.Expr.Query))
	case "PLpgSQL_stmt_dynexecute", "PLpgSQL_stmt_dynfors", "dynquery":
		r.giveUp("it runs dynamic SQL")
	case "PLpgSQL_stmt_commit", "PLpgSQL_stmt_rollback":
		r.giveUp("it ends transactions")
	}
}

func (r *plpgsqlReader) expression(text string, mode int) {
	switch mode {
	case statementMode:
		r.readSQL(text)
	case expressionMode:
		r.readSQL("SELECT " + text)
	default:
		target, value, _ := strings.Cut(text, "=")
		_, subscripts, _ := strings.Cut(strings.TrimSuffix(target, ":"), "[")
		if subscripts != "" {
			r.readSQL("SELECT x[" + subscripts)
		}
		r.readSQL("SELECT " + value)
	}
}
