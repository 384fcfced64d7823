package remote

import (
	"bytes"
	"errors"

	"github.com/pgshunt/pgshunt/charset"
)

// Arrays are in the client's encoding, in which the second byte of a character may look like a backslash or a brace.

// AppendElement appends a value as an element of an array's text. Nil is NULL.
func AppendElement(dst, value []byte, cs *charset.Charset) []byte {
	if value == nil {
		return append(dst, "NULL"...)
	}
	dst = append(dst, '"')
	for len(value) > 0 {
		var char []byte
		if char, value = cs.Cut(value); char[0] == '"' || char[0] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, char...)
	}
	return append(dst, '"')
}

func joinArray(elements [][]byte, delimiter byte, cs *charset.Charset) []byte {
	text := []byte{'{'}
	for i, element := range elements {
		if i > 0 {
			text = append(text, delimiter)
		}
		text = AppendElement(text, element, cs)
	}
	return append(text, '}')
}

var errDimensions = errors.New("an array of several dimensions cannot be split")

// splitArray returns the elements of an array that PostgreSQL has printed. NULL has none.
func splitArray(text []byte, delimiter byte, cs *charset.Charset) (elements [][]byte, err error) {
	_, text, _ = bytes.Cut(text, []byte("{")) // bounds may come first
	if bytes.HasPrefix(text, []byte("{")) {
		return nil, errDimensions
	}
	for text = bytes.TrimSuffix(text, []byte("}")); len(text) > 0; {
		element, quoted := []byte{}, text[0] == '"'
		for open := false; len(text) > 0 && (open || text[0] != delimiter); {
			var char []byte
			switch char, text = cs.Cut(text); {
			case char[0] == '"':
				open = !open
				continue
			case char[0] == '\\' && len(text) > 0:
				char, text = cs.Cut(text)
			}
			element = append(element, char...)
		}
		if !quoted && string(element) == "NULL" {
			element = nil
		}
		elements, text = append(elements, element), text[min(1, len(text)):]
	}
	return elements, nil
}
