package parser

import (
	"slices"
	"strings"
)

// A RowTemplate is an INSERT from whose VALUES each target can be sent its own rows.
type RowTemplate struct {
	head, tail *Template
	rows       []*Template
}

// NewRowTemplate takes a statement whose one row is a RowsHole, and the rows as a VALUES statement.
func NewRowTemplate(statement, values string) *RowTemplate {
	head, tail, _ := strings.Cut(statement, "("+Hole{Kind: RowsHole}.String()+")")
	t := &RowTemplate{head: NewTemplate(head), tail: NewTemplate(tail)}
	l, depth, start := lexer{text: []byte(values)}, 0, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		switch c := l.token()[0]; {
		case kind != tokenSymbol:
		case c == '(':
			if depth++; depth == 1 {
				start = l.start
			}
		case c == ')':
			if depth--; depth == 0 {
				t.rows = append(t.rows, NewTemplate(values[start:l.end]))
			}
		}
	}
	return t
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
