package plproxy

import (
	"regexp"
	"strings"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenName             // a word, a dotted name, or $n
	tokenCall             // a name and the parenthesis after it
	tokenNumber           // digits only
	tokenString           // its text is unquoted
	tokenSQL              // a piece of SQL that is passed on
	tokenSymbol
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether t is a keyword, or a symbol.
func (t token) is(text string) bool {
	return (t.kind == tokenName || t.kind == tokenSymbol) && equalFold(t.text, text)
}

// equalFold ignores the case of ASCII letters alone, as PostgreSQL does.
func equalFold(a, b string) bool { return len(a) == len(b) && lower(a) == lower(b) }

func lower(s string) string {
	folded := []byte(s)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}

const (
	blanks = " \t\r\n"
	blank  = `[ \t\r\n]*`
	word   = `[A-Za-z_[:^ascii:]][\w[:^ascii:]]*`
	// symbols holds those that SQL may have outside its quotes.
	symbols = "-!#%&()*+,/:<=>?@[]^{|}~."
)

var (
	namePattern      = regexp.MustCompile(`^(?:\$\d+|` + word + `(?:` + blank + `\.` + blank + word + `)*)`)
	dollarTagPattern = regexp.MustCompile(`^\$(?:` + word + `)?\$`)
)

// A lexer reads a function's body, which has two kinds of tokens: the language's own, and those of the SQL in it.
// Comments do not nest in either.
type lexer struct {
	text       string
	start, end int // of the current token
}

func (l *lexer) rest() string { return l.text[l.end:] }

// take moves past n bytes, and returns the token that they end.
func (l *lexer) take(kind tokenKind, n int) token {
	l.end += n
	return token{kind, l.text[l.start:l.end]}
}

func (l *lexer) span(set string) int { return len(l.rest()) - len(strings.TrimLeft(l.rest(), set)) }

// through returns how far it is to the end of the first closer after skip bytes, or to the end of the text.
func (l *lexer) through(skip int, closer string) int {
	if i := strings.Index(l.rest()[skip:], closer); i >= 0 {
		return skip + i + len(closer)
	}
	return len(l.rest())
}

// skipBlanks passes over white space and comments, and reports whether there were any.
func (l *lexer) skipBlanks() bool {
	for l.start = l.end; ; {
		switch n := l.span(blanks); {
		case n > 0:
			l.end += n
		case strings.HasPrefix(l.rest(), "--"):
			l.end += l.through(2, "\n")
		case strings.HasPrefix(l.rest(), "/*"):
			l.end += l.through(2, "*/")
		default:
			skipped := l.end > l.start
			l.start = l.end
			return skipped
		}
	}
}

// quoted returns the length of a string whose opening quote ends after skip bytes, or zero if it has no end.
func (l *lexer) quoted(skip int, escapes bool) int {
	for rest, i := l.rest(), skip; i < len(rest); i++ {
		switch {
		case rest[i] == '\\' && escapes, strings.HasPrefix(rest[i:], "''"):
			i++
		case rest[i] == '\'':
			return i + 1
		}
	}
	return 0
}

// next returns the next token of the language itself.
func (l *lexer) next() token {
	l.skipBlanks()
	if name := namePattern.FindString(l.rest()); name != "" {
		t := l.take(tokenName, len(name))
		if n := l.span(blanks); strings.HasPrefix(l.rest()[n:], "(") && name[0] != '$' && !t.is("select") {
			return l.take(tokenCall, n+1)
		}
		return t
	}
	switch digits := l.span("0123456789"); {
	case l.rest() == "":
		return token{}
	case digits > 0:
		return l.take(tokenNumber, digits)
	case l.rest()[0] == '\'' && l.quoted(1, false) > 0:
		text := l.take(tokenString, l.quoted(1, false)).text
		return token{tokenString, strings.ReplaceAll(text[1:len(text)-1], "''", "'")}
	}
	return l.take(tokenSymbol, 1)
}

// nextInSQL returns the next token of SQL. White space and comments become one space.
func (l *lexer) nextInSQL() token {
	if l.skipBlanks() {
		return token{tokenSQL, " "}
	}
	var n int
	rest := l.rest()
	switch tag := dollarTagPattern.FindString(rest); {
	case rest == "":
		return token{}
	case tag != "":
		n = l.through(len(tag), tag)
	case rest[0] == '"':
		n = l.through(1, `"`)
	case rest[0] == '\'':
		n = l.quoted(1, false)
	case strings.HasPrefix(rest, "E'"), strings.HasPrefix(rest, "e'"):
		n = l.quoted(2, true)
	case strings.IndexByte(symbols, rest[0]) >= 0:
		n = 1
	case namePattern.MatchString(rest):
		return l.take(tokenName, len(namePattern.FindString(rest)))
	default:
		n = l.span("0123456789.")
	}
	if n == 0 {
		return l.take(tokenSymbol, 1)
	}
	return l.take(tokenSQL, n)
}
