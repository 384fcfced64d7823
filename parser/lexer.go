package parser

import (
	"bytes"
	"strings"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenUnterminated
	tokenComment
	tokenWord
	tokenQuotedName
	tokenNumber
	tokenString
	tokenEscapeString
	tokenOtherString // bit, hexadecimal, national and Unicode strings
	tokenParam
	tokenSymbol // one character of punctuation or of an operator
)

// A lexer finds the boundaries of PostgreSQL's tokens. It judges nothing; the parser does.
type lexer struct {
	text []byte
	// backslashes is true when standard_conforming_strings is off.
	backslashes bool
	start, end  int // of the current token
}

func (l *lexer) token() []byte { return l.text[l.start:l.end] }

// at returns the byte at i, or zero past the end.
func (l *lexer) at(i int) byte {
	if i < len(l.text) {
		return l.text[i]
	}
	return 0
}

func (l *lexer) skip(class func(byte) bool) {
	for class(l.at(l.end)) {
		l.end++
	}
}

// skipPast moves beyond the next occurrence of closer, and reports whether there is one.
func (l *lexer) skipPast(closer []byte) bool {
	i := bytes.Index(l.text[l.end:], closer)
	if i < 0 {
		l.end = len(l.text)
		return false
	}
	l.end += i + len(closer)
	return true
}

func (l *lexer) next() tokenKind {
	l.skip(isSpace)
	l.start = l.end
	if l.end >= len(l.text) {
		return tokenEnd
	}
	c := l.text[l.end]
	l.end++
	switch following := l.at(l.end); {
	case isNameStart(c):
		return l.word(c|0x20, following)
	case isDigit(c), c == '.' && isDigit(following):
		return l.number()
	case c == '\'' && l.backslashes:
		return l.quoted(tokenEscapeString)
	case c == '\'':
		return l.quoted(tokenString)
	case c == '"':
		l.skipPast([]byte{'"'})
		return tokenQuotedName
	case c == '$':
		return l.dollar()
	case c == '-' && following == '-':
		l.skip(isInLine)
		return tokenComment
	case c == '/' && following == '*':
		return l.blockComment()
	}
	return tokenSymbol
}

// word reads a name or keyword, or a string whose prefix is the letter lower.
func (l *lexer) word(lower, following byte) tokenKind {
	switch {
	case following == '\'' && lower == 'e':
		l.end++
		return l.quoted(tokenEscapeString)
	case following == '\'' && lower == 'n' && l.backslashes:
		l.end++
		l.quoted(tokenEscapeString)
		return tokenOtherString
	case following == '\'' && (lower == 'b' || lower == 'x' || lower == 'n'):
		l.end++
		return l.quoted(tokenOtherString)
	case following == '&' && lower == 'u' && l.at(l.end+1) == '\'':
		l.end += 2
		return l.quoted(tokenOtherString)
	}
	l.skip(isNamePart)
	return tokenWord
}

// number reads a decimal number. One with letters or underscores in it counts as a word.
func (l *lexer) number() tokenKind {
	l.end = l.start
	l.skip(isInNumber)
	if l.at(l.end) == '.' {
		l.end++
		l.skip(isInNumber)
	}
	if l.at(l.end)|0x20 == 'e' {
		digits := l.end + 1
		if c := l.at(digits); c == '+' || c == '-' {
			digits++
		}
		if isDigit(l.at(digits)) {
			l.end = digits
			l.skip(isInNumber)
		}
	}
	if isNameStart(l.at(l.end)) {
		l.skip(isNamePart)
		return tokenWord
	}
	if bytes.IndexByte(l.token(), '_') >= 0 {
		return tokenWord
	}
	return tokenNumber
}

// quoted reads the rest of a string, with the parts that continue it on later lines.
func (l *lexer) quoted(kind tokenKind) tokenKind {
	for l.end < len(l.text) {
		c := l.text[l.end]
		l.end++
		switch {
		case c == '\\' && kind == tokenEscapeString, c == '\'' && l.at(l.end) == '\'':
			l.end++
		case c == '\'' && !l.continued():
			return kind
		}
	}
	l.end = len(l.text)
	return tokenUnterminated
}

// continued moves into a string that follows after a newline, if one does.
func (l *lexer) continued() bool {
	ahead, newline := *l, false
	for {
		switch c := ahead.at(ahead.end); {
		case isSpace(c):
			newline = newline || !isInLine(c)
			ahead.end++
		case c == '-' && ahead.at(ahead.end+1) == '-':
			ahead.skip(isInLine)
		case c == '\'' && newline:
			l.end = ahead.end + 1
			return true
		default:
			return false
		}
	}
}

// dollar reads a parameter or a dollar-quoted string.
func (l *lexer) dollar() tokenKind {
	if isDigit(l.at(l.end)) {
		l.skip(isDigit)
		return tokenParam
	}
	l.skip(func(c byte) bool { return c != '$' && isNamePart(c) })
	if l.at(l.end) != '$' {
		l.end = l.start + 1
		return tokenSymbol
	}
	l.end++
	if !l.skipPast(l.token()) {
		return tokenUnterminated
	}
	return tokenString
}

func (l *lexer) blockComment() tokenKind {
	l.end++
	for depth := 1; l.end < len(l.text); {
		switch c, following := l.text[l.end], l.at(l.end+1); {
		case c == '/' && following == '*':
			depth++
			l.end += 2
		case c == '*' && following == '/':
			l.end += 2
			if depth--; depth == 0 {
				return tokenComment
			}
		default:
			l.end++
		}
	}
	return tokenUnterminated
}

func isSpace(c byte) bool     { return c == ' ' || '\t' <= c && c <= '\r' }
func isInLine(c byte) bool    { return c != '\n' && c != '\r' && c != 0 }
func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
func isInNumber(c byte) bool  { return isDigit(c) || c == '_' }
func isNameStart(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isNamePart(c byte) bool  { return isNameStart(c) || isDigit(c) || c == '$' }

// fold returns word in lower case, in buf. A word too long to be one of the keywords asked about gives nil.
func fold(buf *[12]byte, word []byte) []byte {
	if len(word) > len(buf) {
		return nil
	}
	for i, c := range word {
		buf[i] = c | 0x20
	}
	return buf[:len(word)]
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
