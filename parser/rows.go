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

// NewRowTemplate takes a statement whose one row is a RowsHole, and what DeparseRows gave.
func NewRowTemplate(statement string, rows []string) *RowTemplate {
	head, tail, _ := strings.Cut(statement, "("+Hole{Kind: RowsHole}.String()+")")
	t := &RowTemplate{head: NewTemplate(head), tail: NewTemplate(tail)}
	for _, row := range rows {
		t.rows = append(t.rows, NewTemplate(row))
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
			t.parts = append(t.parts, open.String())
			t.holes = append(t.holes, hole)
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
