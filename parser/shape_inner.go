package parser

import "slices"

// Inner returns the offset of the statement inside EXPLAIN, DECLARE or PREPARE.
func (s *Shape) Inner() int {
	l := lexer{text: s.Text}
	switch l.keyword() {
	case "declare":
		l.skipTo("for")
	case "prepare":
		l.skipTo("as")
	default:
		ahead := l
		if ahead.keyword() == "(" && !slices.Contains([]string{"select", "values", "table", "with", "("}, ahead.keyword()) {
			l.skipTo(")")
		}
		for ahead = l; slices.Contains([]string{"analyze", "analyse", "verbose"}, ahead.keyword()); {
			l = ahead
		}
	}
	l.keyword()
	return l.start
}
