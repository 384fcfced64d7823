package datum

import (
	"bytes"
	"encoding/hex"
	"math"
)

// blanks are what input functions skip around a value.
const blanks = " \t\n\v\f\r"

const uuidSize = 16

func trimBlanks(text []byte) []byte { return bytes.Trim(text, blanks) }

// isWord reports whether text spells a lower-case ASCII word, in any case.
// The lengths must agree, or Unicode's folding would let other letters through.
func isWord(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

// A scanner is the unread rest of a text.
type scanner []byte

func (s *scanner) done() bool { return len(*s) == 0 }

// skip consumes c if it comes next.
func (s *scanner) skip(c byte) bool {
	if s.done() || (*s)[0] != c {
		return false
	}
	*s = (*s)[1:]
	return true
}

func (s *scanner) skipBlanks() { *s = bytes.TrimLeft(*s, blanks) }

// sign consumes a plus or a minus, if one comes next.
func (s *scanner) sign() (negative bool) { return !s.skip('+') && s.skip('-') }

// digits consumes a run of decimal digits, which may be empty.
func (s *scanner) digits() []byte {
	text, n := *s, 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	*s = (*s)[n:]
	return text[:n]
}

// field consumes a number of exactly width digits, and reports whether it is within low..high.
func (s *scanner) field(width, low, high int) (int, bool) {
	if len(*s) < width {
		return 0, false
	}
	n := 0
	for _, c := range (*s)[:width] {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int(c-'0')
	}
	*s = (*s)[width:]
	return n, low <= n && n <= high
}

// parseInteger reads a decimal bigint. Other bases and underscores depend on the version.
func parseInteger(text []byte) (int64, bool) {
	s := scanner(text)
	negative := s.sign()
	digits := s.digits()
	if len(digits) == 0 || !s.done() {
		return 0, false
	}
	var magnitude uint64
	for _, c := range digits {
		if magnitude > math.MaxInt64/10 {
			return 0, false
		}
		magnitude = magnitude*10 + uint64(c-'0')
	}
	return signed(magnitude, negative)
}

// signed gives a magnitude its sign, and reports whether the result fits.
func signed(magnitude uint64, negative bool) (int64, bool) {
	if negative {
		return int64(-magnitude), magnitude <= -math.MinInt64
	}
	return int64(magnitude), magnitude <= math.MaxInt64
}

// parseUUID reads eight groups of four hex digits, with optional hyphens between and braces around.
func parseUUID(text []byte) (id [uuidSize]byte, ok bool) {
	s := scanner(text)
	braced := s.skip('{')
	for i := 0; i < uuidSize; i += 2 {
		if i > 0 {
			s.skip('-')
		}
		if len(s) < 4 {
			return id, false
		}
		if _, err := hex.Decode(id[i:], s[:4]); err != nil {
			return id, false
		}
		s = s[4:]
	}
	return id, s.skip('}') == braced && s.done()
}
