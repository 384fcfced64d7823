package parser

import "bytes"

// CopiedQuery returns the query of COPY (query) TO. Blanks keep it at its position, for the sake of errors.
func (s *Shape) CopiedQuery() []byte {
	l := lexer{text: s.Text, backslashes: s.backslashes}
	l.skipTo("(")
	start := l.end
	for depth := 1; depth > 0; {
		switch l.keyword() {
		case "(":
			depth++
		case ")", "":
			depth--
		}
	}
	return append(bytes.Repeat([]byte{' '}, len(bytes.Runes(s.Text[:start]))), s.Text[start:l.start]...)
}

// OptionLiteral returns the position of the string that is the value of the option of COPY at an offset, if a string is.
func (s *Shape) OptionLiteral(offset int) (int, bool) {
	l := lexer{text: s.Text, backslashes: s.backslashes, end: offset}
	if name := l.keyword(); name == "csv" || name == "binary" { // these stand for FORMAT and its value
		return 0, false
	}
	if l.keyword() == "as" {
		l.keyword()
	}
	for i, literal := range s.Literals {
		if int(literal.start) == l.start {
			return i, true
		}
	}
	return 0, false
}
