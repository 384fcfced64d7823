package parser

import (
	"bytes"
	"unicode/utf8"

	"github.com/pgshunt/pgshunt/charset"
)

// NamesTheClock reports whether a string, read as a date or a time or as an array, range or row with those, would depend on
// when it is read. It stops at the first word that no such value has, so ordinary text costs little.
func NamesTheClock(value []byte) bool {
	if !bytes.HasPrefix(value, []byte("(")) {
		return isClockValue(value)
	}
	for field := range bytes.SplitSeq(value, []byte(",")) { // a row's other fields may hold anything
		if isClockValue(field) {
			// Such a string stays in the tree, so the parser must read it as any session does.
			return utf8.Valid(value) && bytes.IndexByte(value, '\\') < 0
		}
	}
	return false
}

// MentionsClock reports whether any word of a value names the clock, as in "[today,)". It is for a value whose type holds times.
func MentionsClock(value []byte) bool {
	for word := range bytes.FieldsFuncSeq(value, func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }) {
		if isClockValue(word) {
			return true
		}
	}
	return false
}

// isClockValue is NamesTheClock for a value that holds only times.
func isClockValue(value []byte) (found bool) {
	var buf [12]byte
	for i := 0; i < len(value); {
		if isTimeSyntax(value[i]) {
			i++
			continue
		}
		start := i
		for i < len(value) && i-start <= len(buf) && isNameStart(value[i]) {
			i++
		}
		switch string(fold(&buf, value[start:i])) {
		case "now", "today", "tomorrow", "yesterday":
			found = true
		case "t", "z", "am", "pm", "utc", "infinity", "null", "allballs":
		default:
			return found && bytes.ContainsAny(value[:start], "0123456789") && mayBeZone(value[start:])
		}
	}
	return found
}

// isTimeSyntax reports whether c can stand between the words of a time, or of an array or range of times.
func isTimeSyntax(c byte) bool {
	switch c {
	case '+', '-', ':', '.', '/', ',', '"', '(', ')', '[', ']', '{', '}':
		return true
	}
	return isDigit(c) || isSpace(c)
}

// mayBeZone reports whether what follows a time of day could be the name of a time zone.
func mayBeZone(rest []byte) bool {
	const longest = 64
	return len(rest) <= longest && charset.ASCII(rest) && !bytes.ContainsAny(rest, `\'`)
}
