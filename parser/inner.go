package parser

import (
	"slices"
	"strings"
)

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

// keyword returns the next token in lower case, passing over comments and semicolons. It returns "" at the end.
func (l *lexer) keyword() string {
	for kind := l.next(); kind == tokenComment || kind == tokenSymbol && l.token()[0] == ';'; {
		kind = l.next()
	}
	return strings.ToLower(string(l.token()))
}

func (l *lexer) skipTo(keyword string) {
	for word := l.keyword(); word != keyword && word != ""; {
		word = l.keyword()
	}
}
