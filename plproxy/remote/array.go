package remote

import (
	"bytes"
	"errors"
)

// AppendElement appends a value as an element of an array's text. Nil is NULL.
func AppendElement(dst, value []byte) []byte {
	if value == nil {
		return append(dst, "NULL"...)
	}
	dst = append(dst, '"')
	for _, c := range value {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

func joinArray(elements [][]byte, delimiter byte) []byte {
	text := []byte{'{'}
	for i, element := range elements {
		if i > 0 {
			text = append(text, delimiter)
		}
		text = AppendElement(text, element)
	}
	return append(text, '}')
}

var errDimensions = errors.New("an array of several dimensions cannot be split")

// splitArray returns the elements of an array that PostgreSQL has printed. NULL has none.
func splitArray(text []byte, delimiter byte) (elements [][]byte, err error) {
	_, text, _ = bytes.Cut(text, []byte("{")) // bounds may come first
	if bytes.HasPrefix(text, []byte("{")) {
		return nil, errDimensions
	}
	for len(text) > 1 {
		element, quoted := []byte{}, text[0] == '"'
		i := 0
		for open := false; i < len(text)-1 && (open || text[i] != delimiter); i++ {
			switch text[i] {
			case '"':
				open = !open
				continue
			case '\\':
				i++
			}
			element = append(element, text[i])
		}
		if !quoted && string(element) == "NULL" {
			element = nil
		}
		elements, text = append(elements, element), text[min(i+1, len(text)):]
	}
	return elements, nil
}
