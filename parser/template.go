package parser

import (
	"slices"
	"strconv"

	"github.com/pgshunt/pgshunt/charset"
)

// A Template is SQL with holes. Parameters are not holes here: they stay in the text.
type Template struct {
	parts []string // one more than holes
	holes []Hole
	// Params holds the positions of the parameters that the text uses.
	Params []int
}

// A Filler supplies the text for holes.
type Filler interface {
	Fill(dst []byte, hole Hole) []byte
}

// NewTemplate finds the holes in what Deparse gave, or in text built around that.
func NewTemplate(sql string) *Template {
	t := &Template{}
	l, start := lexer{text: []byte(sql)}, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		if kind != tokenParam {
			continue
		}
		number, _ := strconv.Atoi(sql[l.start+1 : l.end])
		hole := holeNumbered(number)
		if hole.Kind == ParamHole {
			t.Params = append(t.Params, hole.Index)
			continue
		}
		t.parts, t.holes, start = append(t.parts, sql[start:l.start]), append(t.holes, hole), l.end
	}
	t.parts = append(t.parts, sql[start:])
	return t
}

// Append appends the SQL to dst.
func (t *Template) Append(dst []byte, filler Filler) []byte {
	for i, hole := range t.holes {
		dst = filler.Fill(append(dst, t.parts[i]...), hole)
	}
	return append(dst, t.parts[len(t.holes)]...)
}

// Has reports whether t has a hole of the given kind.
func (t *Template) Has(kind HoleKind) bool {
	for _, hole := range t.holes {
		if hole.Kind == kind {
			return true
		}
	}
	return false
}

// Fits reports whether t's own text can be written in a client's encoding.
func (t *Template) Fits(cs *charset.Charset) bool {
	return cs == nil || !slices.ContainsFunc(t.parts, func(part string) bool { return !cs.Has(part) })
}
