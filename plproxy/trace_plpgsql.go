package plproxy

import (
	"encoding/json"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// expression reads a name or a function call, to the end of its statement.
func (p *bodyParser) expression(first token) *Query {
	if first.kind == tokenCall {
		q := p.sql(first.text)
		q.IsCall = true
		return q
	}
	q := &Query{Parts: []string{first.text}}
	if i := p.argument(first.text); i >= 0 {
		q = &Query{Parts: []string{"", ""}, Arguments: []int{i}}
	}
	p.expect(";")
	return q
}

func (e expression) sql() string {
	if e.ParseMode == 0 {
		return e.Query
	}
	if target, value, ok := strings.Cut(e.Query, ":="); ok && e.ParseMode > 2 {
		return "SELECT " + target + ", " + value
	}
	return "SELECT " + e.Query
}

// plpgsqlOnlySelects requires that no argument goes into any variable, so that variables need no tracing.
func (t *tracer) plpgsqlOnlySelects(r Routine) bool {
	tree, err := pg.ParsePlPgSqlToJSON(r.Definition)
	if err != nil {
		return false
	}
	expressions, ok := expressionsIn(json.RawMessage(tree), false)
	// The library's tree leaves some uses of a name out, such as ALIAS FOR and RETURN NEXT of a variable.
	unseen := r.mentions(r.Source)
	for _, e := range expressions {
		ok = ok && (e.selects || t.onlySelects(e.sql(), r))
		unseen -= r.mentions(e.Query)
	}
	return ok && unseen == 0
}

var (
	// opaqueNodes run SQL that is computed, or read a message, which may show an argument.
	opaqueNodes = []string{"PLpgSQL_stmt_dynexecute", "PLpgSQL_stmt_dynfors", "dynquery", "PLpgSQL_stmt_getdiag", "exceptions"}
	// selectingNodes hold expressions whose values go nowhere.
	selectingNodes = []string{"cond", "t_expr", "PLpgSQL_stmt_raise", "PLpgSQL_stmt_assert"}
)

// expressionsIn lists the SQL in a part of a PL/pgSQL tree. It reports false if that may not be all that the part runs.
func expressionsIn(node json.RawMessage, selects bool) (found []expression, ok bool) {
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	if json.Unmarshal(node, &items) != nil && json.Unmarshal(node, &fields) != nil {
		return nil, true
	}
	ok = true
	add := func(more []expression, complete bool) { found, ok = append(found, more...), ok && complete }
	for _, item := range items {
		add(expressionsIn(item, selects))
	}
	for key, field := range fields {
		switch {
		case key == "PLpgSQL_expr":
			e := expression{selects: selects}
			err := json.Unmarshal(field, &e)
			add([]expression{e}, err == nil)
		case slices.Contains(opaqueNodes, key):
			return nil, false
		default:
			add(expressionsIn(field, selects || slices.Contains(selectingNodes, key)))
		}
	}
	return found, ok
}

// mentions counts the tokens of some code that may begin a reference to an argument.
func (r Routine) mentions(code string) (n int) {
	scanned, _ := pg.Scan(code) // it has been parsed
	var previous string
	for _, token := range scanned.GetTokens() {
		text := code[token.Start:token.End]
		name, quoted := strings.CutPrefix(text, `"`)
		name = strings.ReplaceAll(strings.TrimSuffix(name, `"`), `""`, `"`)
		if !quoted {
			name = lower(name)
		}
		if token.Token == pg.Token_PARAM || previous != "." && r.mayBeArgument(name) {
			n++
		}
		previous = text
	}
	return n
}
