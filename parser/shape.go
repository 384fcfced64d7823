package parser

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// MaxShapeSize bounds a statement's text, not counting its literals and comments. Trees take some hundred times more.
const MaxShapeSize = 16 << 20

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
	s.Text, s.Key, s.Literals, s.Several, s.Control = text, s.Key[:0], s.Literals[:0], false, false
	s.Snapshotless, s.ReadsClock, s.backslashes = false, false, !standardStrings
	s.gauge.reset()
	var (
		l                    = lexer{text: text, backslashes: !standardStrings}
		buf                  [12]byte
		copied               int // the text before this offset is in Key
		begun, ended, dotted bool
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
		begun, s.Several, dotted = true, ended, kind == tokenSymbol && token[0] == '.'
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

// literalKind returns zero for a token that stays in the shape.
func literalKind(kind tokenKind, token []byte) LiteralKind {
	switch {
	case kind == tokenNumber:
		return numberKind(token)
	case kind != tokenString && kind != tokenEscapeString, token[0] == '\'' && NamesTheClock(token[1:len(token)-1]):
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

// NamesTheClock reports whether a string, read as a date or a time, would depend on when it is read.
func NamesTheClock(value []byte) bool {
	if day, hour, _ := bytes.Cut(value[:min(len(value), len("yesterday 0"))], []byte(" ")); len(hour) > 0 && isDigit(hour[0]) {
		value = day
	}
	var buf [12]byte
	switch string(fold(&buf, value)) {
	case "now", "today", "tomorrow", "yesterday":
		return true
	}
	return false
}

// Size returns about how many bytes a scanned shape holds.
func (s *Shape) Size() int {
	const bytesPerLiteral = 12
	return len(s.Text) + len(s.Key) + bytesPerLiteral*len(s.Literals)
}

// Source returns literal i as it is written.
func (s *Shape) Source(i int) []byte { return s.Text[s.Literals[i].start:s.Literals[i].end] }

// Value returns what literal i stands for. It returns false for a string that only PostgreSQL should read.
func (s *Shape) Value(i int) ([]byte, bool) {
	source := s.Source(i)
	if s.Literals[i].Kind != String {
		return source, true
	}
	if source[0] == '$' {
		tag := bytes.IndexByte(source[1:], '$') + 2
		return source[tag : len(source)-tag], true
	}
	body := source[bytes.IndexByte(source, '\'')+1 : len(source)-1]
	switch {
	case s.Literals[i].escapes && bytes.IndexByte(body, '\\') >= 0:
		return nil, false
	case bytes.IndexByte(body, '\'') < 0:
		return body, true
	}
	return bytes.ReplaceAll(body, []byte("''"), []byte("'")), !bytes.ContainsAny(body, "\r\n")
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
