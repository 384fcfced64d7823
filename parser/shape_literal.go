package parser

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
)

// A LiteralKind is what decides a literal's type. Literals of one kind can stand in for each other.
type LiteralKind byte

// The kinds of literals.
const (
	Integer LiteralKind = 'i'
	Bigint  LiteralKind = 'l'
	Numeric LiteralKind = 'n'
	String  LiteralKind = 's'
)

// A Literal is a number or a string in a statement's text.
type Literal struct {
	Kind       LiteralKind
	escapes    bool // backslashes in it are escapes
	start, end int32
}

// literalKind returns zero for a token that stays in the shape.
func literalKind(kind tokenKind, token []byte) LiteralKind {
	switch {
	case kind == tokenNumber:
		return numberKind(token)
	case kind != tokenString && kind != tokenEscapeString, NamesTheClock(stringBody(token)):
		return 0
	}
	return String
}

func numberKind(token []byte) LiteralKind {
	if slices.ContainsFunc(token, func(c byte) bool { return !isDigit(c) }) {
		return Numeric
	}
	digits := bytes.TrimLeft(token, "0")
	for _, width := range [...]struct {
		kind  LiteralKind
		limit string
	}{{Integer, "2147483648"}, {Bigint, "9223372036854775808"}} {
		switch {
		case string(digits) == width.limit: // its type depends on whether a minus precedes it
			return 0
		case len(digits) < len(width.limit), len(digits) == len(width.limit) && string(digits) < width.limit:
			return width.kind
		}
	}
	return Numeric
}

// stringBody returns what stands between the quotes of a string.
func stringBody(source []byte) []byte {
	if source[0] == '$' {
		tag := bytes.IndexByte(source[1:], '$') + 2
		return source[tag : len(source)-tag]
	}
	return source[bytes.IndexByte(source, '\'')+1 : len(source)-1]
}

// Source returns literal i as it is written.
func (s *Shape) Source(i int) []byte { return s.Text[s.Literals[i].start:s.Literals[i].end] }

// Value returns what literal i stands for. It returns false for a string that only PostgreSQL should read.
func (s *Shape) Value(i int) ([]byte, bool) {
	source := s.Source(i)
	if s.Literals[i].Kind != String {
		return source, true
	}
	switch body := stringBody(source); {
	case source[0] == '$':
		return body, true
	case s.Literals[i].escapes && bytes.IndexByte(body, '\\') >= 0:
		return nil, false
	case bytes.IndexByte(body, '\'') < 0:
		return body, true
	default:
		return bytes.ReplaceAll(body, []byte("''"), []byte("'")), !bytes.ContainsAny(body, "\r\n")
	}
}

// AppendParameterized appends the text with some literals, given in order, replaced by $1, $2 and so on.
func (s *Shape) AppendParameterized(dst []byte, positions []int) []byte {
	var copied int32
	for n, i := range positions {
		dst = append(dst, s.Text[copied:s.Literals[i].start]...)
		if dst[len(dst)-1] != ' ' { // a word may touch a string
			dst = append(dst, ' ')
		}
		dst, copied = strconv.AppendInt(append(dst, '$'), int64(n+1), 10), s.Literals[i].end
		if int(copied) < len(s.Text) && s.Text[copied] > ';' {
			dst = append(dst, ' ')
		}
	}
	return append(dst, s.Text[copied:]...)
}

// WithParams returns the text with other SQL in place of the parameters at some positions.
func (s *Shape) WithParams(sources map[int]string) (text []byte) {
	l, copied := lexer{text: s.Text, backslashes: s.backslashes}, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		if kind != tokenParam {
			continue
		}
		if number, _ := strconv.Atoi(string(l.token()[1:])); sources[number-1] != "" {
			text, copied = fmt.Appendf(text, "%s(%s)", s.Text[copied:l.start], sources[number-1]), l.end
		}
	}
	return append(text, s.Text[copied:]...)
}

// parseable returns the text with each string made harmless to a parser that knows only UTF-8 and
// standard strings. No offset changes. Statements are sent on with their literals as written, not as parsed.
func (s *Shape) parseable() string {
	text := bytes.Clone(s.Text)
	for _, literal := range s.Literals {
		source := text[literal.start:literal.end]
		foreign := !utf8.Valid(source)
		for i := 0; i < len(source); i++ {
			switch c := source[i]; {
			case c != '\\' || !literal.escapes || source[i+1] == '\n' || source[i+1] == '\r':
				if c >= utf8.RuneSelf && foreign {
					source[i] = '_'
				}
			case source[0] != '\'' && bytes.IndexByte([]byte(`bfnrt\'`), source[i+1]) >= 0: // the parser reads these as any session does
				i++
			default:
				_, size := utf8.DecodeRune(source[i+1:])
				i += copy(source[i:], "_____"[:1+size]) - 1
			}
		}
	}
	return string(text)
}

// LiteralAfter returns the position of the first literal that starts beyond an offset, or -1.
func (s *Shape) LiteralAfter(offset int32) int {
	return slices.IndexFunc(s.Literals, func(l Literal) bool { return l.start > offset })
}

// Replaced returns the text with another source for literal i.
func (s *Shape) Replaced(i int, source string) []byte {
	return slices.Concat(s.Text[:s.Literals[i].start], []byte(source), s.Text[s.Literals[i].end:])
}
