package parser

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// A RowTemplate is an INSERT from whose VALUES each target can be sent its own rows.
type RowTemplate struct {
	head, tail *Template
	rows       []*Template
}

// NewRowTemplate takes a statement whose one row is a RowsHole, and what DeparseRows gave.
func NewRowTemplate(statement string, rows []string) *RowTemplate {
	head, tail, _ := strings.Cut(statement, "("+Hole{Kind: RowsHole}.String()+")")
	t := &RowTemplate{head: NewTemplate(head), tail: NewTemplate(tail)}
	for _, row := range rows {
		t.rows = append(t.rows, NewTemplate(row))
	}
	return t
}

// DeparseRows writes each row of VALUES as SQL. Since rows can be very many, and their cells are mostly holes
// and shared defaults, only the distinct other cells go through Deparse.
func DeparseRows(rows []*pg.Node) ([]string, error) {
	var others []*pg.Node
	positions := map[*pg.Node]int{}
	for _, row := range rows {
		for _, cell := range row.GetList().Items {
			if _, seen := positions[cell]; cell.GetParamRef() == nil && !seen {
				positions[cell], others = len(others), append(others, pg.MakeListNode([]*pg.Node{cell}))
			}
		}
	}
	var written []string
	if others != nil {
		values, err := Deparse(Select(&pg.SelectStmt{ValuesLists: others}))
		if err != nil {
			return nil, err
		}
		written = parenthesized(values)
	}
	texts := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row.GetList().Items))
		for j, cell := range row.GetList().Items {
			if hole, ok := HoleOf(cell); ok {
				cells[j] = hole.String()
			} else {
				cells[j] = written[positions[cell]]
			}
		}
		texts[i] = "(" + strings.Join(cells, ", ") + ")"
	}
	return texts, nil
}

// parenthesized returns what stands in each of the outermost pairs of parentheses.
func parenthesized(sql string) (contents []string) {
	l, depth, start := lexer{text: []byte(sql)}, 0, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		switch c := l.token()[0]; {
		case kind != tokenSymbol:
		case c == '(':
			if depth++; depth == 1 {
				start = l.end
			}
		case c == ')':
			if depth--; depth == 0 {
				contents = append(contents, sql[start:l.start])
			}
		}
	}
	return contents
}

// With returns the statement with those rows for whose positions wanted is true.
func (r *RowTemplate) With(wanted func(row int) bool) *Template {
	t := &Template{parts: slices.Clone(r.head.parts), holes: slices.Clone(r.head.holes), Params: slices.Clone(r.head.Params)}
	var open strings.Builder // the last part, which rows without holes keep lengthening
	open.WriteString(t.parts[len(t.holes)])
	t.parts = t.parts[:len(t.holes)]
	add := func(next *Template) {
		for i, hole := range next.holes {
			open.WriteString(next.parts[i])
			t.parts, t.holes = append(t.parts, open.String()), append(t.holes, hole)
			open.Reset()
		}
		open.WriteString(next.parts[len(next.holes)])
		t.Params = append(t.Params, next.Params...)
	}
	separator := ""
	for i, row := range r.rows {
		if wanted(i) {
			open.WriteString(separator)
			add(row)
			separator = ", "
		}
	}
	add(r.tail)
	t.parts = append(t.parts, open.String())
	return t
}
