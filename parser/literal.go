package parser

import "slices"

// LiteralAfter returns the position of the first literal that starts beyond an offset, or -1.
func (s *Shape) LiteralAfter(offset int32) int {
	return slices.IndexFunc(s.Literals, func(l Literal) bool { return l.start > offset })
}

// Replaced returns the text with another source for literal i.
func (s *Shape) Replaced(i int, source string) []byte {
	return slices.Concat(s.Text[:s.Literals[i].start], []byte(source), s.Text[s.Literals[i].end:])
}
