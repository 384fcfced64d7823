package parser

import (
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// MaxShapeSize bounds a statement's text, not counting its literals and comments. Trees take some hundred times more.
const MaxShapeSize = 16 << 20

// A Shape is a statement's text with the literals lifted out. Texts of one Key have trees of one form.
// Scan reuses its memory, so that a statement seen before costs no allocation.
type Shape struct {
	Text     []byte
	Key      []byte
	Literals []Literal
	// Several is true if anything follows a semicolon.
	Several bool
	// Control is true for statements on the transaction, its locks or the settings.
	// They must be planned without a query, since a query fixes the transaction's snapshot.
	Control bool
	// Snapshotless is true for those, and for the others at which PostgreSQL takes no snapshot, such as FETCH.
	Snapshotless bool
	// ReadsClock is true if it has a string such as 'today'.
	ReadsClock bool
	// Charset is that of the session, for compiling. The text is UTF-8 all the same.
	Charset *charset.Charset
	// PlainStrings holds, by offset, the strings such as 'today' that the compiler has found to be no times.
	PlainStrings map[int]string

	backslashes bool // standard_conforming_strings is off
	gauge       depthGauge
}

// Scan reads text, which the shape goes on pointing to. It fails if the text is too deep or too long to parse.
func (s *Shape) Scan(text []byte, standardStrings bool) error {
	s.scan(text, standardStrings, MaxDepth)
	return s.checkLimits()
}

// scan gives up once it knows the text to be deeper than maxDepth.
func (s *Shape) scan(text []byte, standardStrings bool, maxDepth int) {
	*s = Shape{Text: text, Key: s.Key[:0], Literals: s.Literals[:0], Charset: s.Charset, backslashes: !standardStrings, gauge: s.gauge}
	s.gauge.reset()
	var (
		l      = lexer{text: text, backslashes: !standardStrings}
		buf    [12]byte
		copied int  // the text before this offset is in Key
		begun  bool // there has been a token
		ended  bool // and a semicolon after it
		dotted bool // the last token was a dot, so a word is no keyword
	)
	for kind := l.next(); kind != tokenEnd && s.gauge.depth <= maxDepth; kind = l.next() {
		token := l.token()
		switch {
		case kind == tokenComment:
			s.Key, copied = append(append(s.Key, text[copied:l.start]...), 0, '-'), l.end
			continue
		case kind == tokenSymbol && token[0] == ';':
			s.gauge.endStatement()
			ended = begun
			continue
		case kind == tokenSymbol:
			s.gauge.symbol(token[0])
		case kind == tokenWord && !dotted:
			word := fold(&buf, token)
			s.gauge.word(word)
			if !begun {
				s.Control, s.Snapshotless = isControl(word), isSnapshotless(word)
			}
		}
		if literal := literalKind(kind, token); literal != 0 {
			s.Literals = append(s.Literals, Literal{literal, kind == tokenEscapeString, int32(l.start), int32(l.end)})
			s.Key, copied = append(append(s.Key, text[copied:l.start]...), 0, byte(literal)), l.end
		} else if kind == tokenString || kind == tokenEscapeString {
			s.ReadsClock = true
		}
		begun, s.Several = true, ended
		dotted = kind == tokenSymbol && token[0] == '.'
	}
	s.Key = append(s.Key, text[copied:]...)
	s.gauge.endStatement()
}

func (s *Shape) checkLimits() error {
	switch {
	case s.gauge.depth > MaxDepth:
		return errTooDeep
	case len(s.Key) > MaxShapeSize:
		return sqlerr.New(pgerrcode.ProgramLimitExceeded,
			fmt.Sprintf("statement is longer than %d MiB, not counting its literals", MaxShapeSize>>20),
			"Split it into several statements.")
	}
	return nil
}

func isSnapshotless(word []byte) bool {
	switch string(word) {
	case "fetch", "move", "listen", "notify", "unlisten", "checkpoint":
		return true
	}
	return isControl(word)
}

func isControl(word []byte) bool {
	switch string(word) {
	case "begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "set", "reset", "show", "lock":
		return true
	}
	return false
}

// Size returns about how many bytes a scanned shape holds.
func (s *Shape) Size() int {
	const bytesPerLiteral = 12
	return len(s.Text) + len(s.Key) + bytesPerLiteral*len(s.Literals)
}

// Sibling returns the shape of another text of the same session.
func (s *Shape) Sibling(text []byte) (*Shape, error) {
	sibling := &Shape{Charset: s.Charset}
	return sibling, sibling.Scan(text, !s.backslashes)
}
