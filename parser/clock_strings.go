package parser

import (
	"fmt"
	"regexp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// A ClockString is a string in a statement's text for which NamesTheClock is true.
type ClockString struct {
	// Ordinal is its position among the text's strings, which is the same in all texts of one Key.
	Ordinal int
	Value   []byte
	// Start and End are its offsets in the text.
	Start, End int
}

// ClockStrings returns the text's, in order.
func (s *Shape) ClockStrings() (found []ClockString) {
	l, ordinal := lexer{text: s.Text, backslashes: s.backslashes}, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		if kind != tokenString && kind != tokenEscapeString {
			continue
		}
		alone := Shape{Text: s.Text, Literals: []Literal{{String, kind == tokenEscapeString, int32(l.start), int32(l.end)}}}
		if value, known := alone.Value(0); known && NamesTheClock(value) {
			found = append(found, ClockString{ordinal, value, l.start, l.end})
		}
		ordinal++
	}
	return found
}

// WithStrings returns the text with other sources for some of its ClockStrings, given in order.
func (s *Shape) WithStrings(strings []ClockString, sources []string) []byte {
	var text []byte
	copied := 0
	for i, str := range strings {
		text, copied = fmt.Appendf(text, "%s %s ", s.Text[copied:str.Start], sources[i]), str.End
	}
	return append(text, s.Text[copied:]...)
}

// StringsAsParams returns a function that gives the text with parameters, numbered from first, in place of some of its ClockStrings.
// PostgreSQL infers the same types for them.
func (s *Shape) StringsAsParams(tree *pg.Node, first int) func([]ClockString) []byte {
	typeBefore := map[int]int{} // where the type begins, for a string such as date 'today'
	WalkNodes(tree, func(n *pg.Node) bool {
		if cast := n.GetTypeCast(); cast.GetArg().GetAConst() != nil && cast.TypeName.Location >= 0 &&
			cast.TypeName.Location < cast.Arg.GetAConst().Location {
			typeBefore[int(cast.Arg.GetAConst().Location)] = int(cast.TypeName.Location)
		}
		return true
	})
	return func(strings []ClockString) []byte {
		strings, sources := slices.Clone(strings), make([]string, len(strings))
		for i, str := range strings {
			sources[i] = fmt.Sprintf("$%d", first+i)
			if start, typed := typeBefore[str.Start]; typed {
				strings[i].Start, sources[i] = start, fmt.Sprintf("CAST(%s AS %s)", sources[i], s.Text[start:str.Start])
			}
		}
		return s.WithStrings(strings, sources)
	}
}

// timelessType matches the built-in types that are commonly cast to, and hold no date or time.
var timelessType = regexp.MustCompile(`^(text|varchar|bpchar|name|bool|int[248]|float[48]|numeric|uuid|jsonb?|bytea|interval)$`)

// timeCast matches the functions that are casts to a time, such as date(x).
var timeCast = regexp.MustCompile(`^(date|time(stamp)?(tz)?|(date|ts|tstz)(multi)?range)$`)

// MayCastToTime reports whether a tree may read a computed text as a time, as 'now'::text::date does.
func MayCastToTime(tree *pg.Node) (may bool) {
	computed := func(n *pg.Node) bool { return n.GetAConst() == nil && n.GetParamRef() == nil }
	WalkNodes(tree, func(n *pg.Node) bool {
		if cast := n.GetTypeCast(); cast != nil && computed(cast.Arg) {
			_, name := SplitName(cast.TypeName.Names)
			may = may || !timelessType.MatchString(name)
		}
		if call := n.GetFuncCall(); len(call.GetArgs()) == 1 {
			_, name := SplitName(call.Funcname)
			may = may || timeCast.MatchString(name)
		}
		return !may
	})
	return may
}
