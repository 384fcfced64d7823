package datum

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"unicode/utf8"
)

const (
	arrayHeaderSize = 12 // dimension count, flags, element type
	dimensionSize   = 8  // length, lower bound
	maxDimensions   = 6
	maxElements     = 1<<27 - 1
)

// Elements reads a binary array of any dimensions, and reports false if it is malformed.
// The values are parts of array, in storage order, and nil stands for NULL.
func Elements(array []byte) (elemOID uint32, values iter.Seq[[]byte], ok bool) {
	count, body, ok := readArrayHeader(array)
	rest := body
	for ; ok && count > 0; count-- {
		_, rest, ok = cutElement(rest)
	}
	if !ok || len(rest) > 0 {
		return 0, nil, false
	}
	return binary.BigEndian.Uint32(array[8:]), func(yield func([]byte) bool) {
		value, rest, ok := cutElement(body)
		for ok && yield(value) {
			value, rest, ok = cutElement(rest)
		}
	}, true
}

func readArrayHeader(array []byte) (count int64, body []byte, ok bool) {
	if len(array) < arrayHeaderSize {
		return 0, nil, false
	}
	dimensions, flags := binary.BigEndian.Uint32(array), binary.BigEndian.Uint32(array[4:])
	body = array[arrayHeaderSize:]
	if dimensions > maxDimensions || flags > 1 || len(body) < int(dimensions)*dimensionSize {
		return 0, nil, false
	}
	count = min(int64(dimensions), 1)
	for range dimensions {
		length, lower := int64(readInt32(body)), int64(readInt32(body[4:]))
		if count *= length; length < 0 || count > maxElements || lower+length > math.MaxInt32 {
			return 0, nil, false
		}
		body = body[dimensionSize:]
	}
	return count, body, true
}

func cutElement(body []byte) (value, rest []byte, ok bool) {
	if len(body) < 4 {
		return nil, nil, false
	}
	size, body := int(readInt32(body)), body[4:]
	switch {
	case size == -1:
		return nil, body, true
	case size < 0 || size > len(body):
		return nil, nil, false
	}
	return body[:size:size], body[size:], true
}

// TextElements splits a plain one-dimensional array literal, and reports false for any other.
// The values may be parts of literal. Nil stands for NULL, as under the default of array_nulls.
func TextElements(literal []byte) ([][]byte, bool) {
	s := scanner(trimBlanks(literal))
	// In some other encodings, a character's second byte can look like a backslash or a brace.
	if !utf8.Valid(literal) || bytes.IndexByte(literal, 0) >= 0 || !s.skip('{') {
		return nil, false
	}
	var values [][]byte
	for s.skipBlanks(); !s.skip('}'); s.skipBlanks() {
		if len(values) > 0 && !s.skip(',') {
			return nil, false
		}
		value, ok := s.element()
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	if !s.done() {
		return nil, false
	}
	return values, true
}

// element consumes one element: wholly quoted, or with neither quotes nor escapes.
func (s *scanner) element() ([]byte, bool) {
	if s.skipBlanks(); s.skip('"') {
		return s.quoted()
	}
	end := bytes.IndexAny(*s, `,{}"\`)
	if end <= 0 {
		return nil, false
	}
	value := trimBlanks((*s)[:end])
	*s = (*s)[end:]
	if isWord(value, "null") {
		return nil, true
	}
	return slices.Clip(value), true
}

// quoted consumes the rest of an element after its opening quote.
func (s *scanner) quoted() ([]byte, bool) {
	value := []byte{}
	for !s.skip('"') {
		if s.skip('\\'); s.done() {
			return nil, false
		}
		value, *s = append(value, (*s)[0]), (*s)[1:]
	}
	return value, true
}
