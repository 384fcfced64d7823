package copydata

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
)

// Field returns one of a row's fields as it is written, or false if the row has too few.
func (f *Format) Field(row *Row, position int) (field []byte, ok bool) {
	rest := f.firstField(row)
	for ; position >= 0; position-- {
		if rest == nil {
			return nil, false
		}
		field, rest = f.cutField(rest)
	}
	return field, true
}

// Fields appends all of a row's fields to dst, as they are written.
func (f *Format) Fields(dst [][]byte, row *Row) [][]byte {
	for rest := f.firstField(row); rest != nil; {
		var field []byte
		field, rest = f.cutField(rest)
		dst = append(dst, field)
	}
	return dst
}

// firstField returns a row from its first field on, or nil if it has none.
func (f *Format) firstField(row *Row) []byte {
	switch {
	case f.Kind != Binary:
		return row.body()
	case len(row.Bytes) == 2:
		return nil
	}
	return row.Bytes[2:]
}

// cutField returns the first field of b, and the others, which are nil if there are none.
func (f *Format) cutField(b []byte) (field, rest []byte) {
	if f.Kind == Binary {
		if size := 4 + max(int(int32(binary.BigEndian.Uint32(b))), 0); size < len(b) {
			return b[:size], b[size:]
		}
		return b, nil
	}
	quoted := false
	for i := 0; i < len(b); i += f.width(b[i:]) {
		switch c := b[i]; {
		case c == f.Delimiter && !quoted:
			return b[:i], b[i+1:]
		case f.Kind == Text && c == '\\':
			if i++; i == len(b) { // a backslash at the end of the file is dropped
				return b[:i-1], nil
			}
		case f.Kind == Text:
		case quoted && f.escapes(b[i:]):
			i++
		case c == f.Quote:
			quoted = !quoted
		}
	}
	return b, nil
}

// IsDefault reports whether a field asks for its column's default.
func (f *Format) IsDefault(field []byte) bool {
	return f.Default != nil && bytes.Equal(field, f.Default)
}

// Force holds the options FORCE_NULL and FORCE_NOT_NULL of one column.
type Force struct{ Null, NotNull bool }

// Value returns what a field stands for, or nil for NULL. The result is part of field or of *scratch, which it overwrites.
func (f *Format) Value(field []byte, force Force, scratch *[]byte) []byte {
	switch {
	case f.Kind == Binary && int32(binary.BigEndian.Uint32(field)) == -1:
		return nil
	case f.Kind == Binary:
		return field[4:]
	case bytes.Equal(field, f.Null) && !force.NotNull:
		return nil
	case f.Kind == Text && bytes.IndexByte(field, '\\') >= 0:
		*scratch = f.unescape((*scratch)[:0], field)
		return *scratch
	case f.Kind == Text || bytes.IndexByte(field, f.Quote) < 0:
		return field
	}
	switch *scratch = f.unquote((*scratch)[:0], field); {
	case force.Null && bytes.Equal(*scratch, f.Null):
		return nil
	case len(*scratch) == 0:
		return field[:0]
	}
	return *scratch
}

func (f *Format) unquote(dst, field []byte) []byte {
	for quoted := false; len(field) > 0; {
		width := f.width(field)
		switch {
		case quoted && f.escapes(field):
			dst, width = append(dst, field[1]), 2
		case field[0] == f.Quote:
			quoted = !quoted
		default:
			dst = append(dst, field[:width]...)
		}
		field = field[width:]
	}
	return dst
}

func (f *Format) unescape(dst, field []byte) []byte {
	for len(field) > 0 {
		if field[0] == '\\' {
			field = field[1:]
			if c, size := escaped(field); size > 0 {
				dst, field = append(dst, c), field[size:]
				continue
			}
		}
		width := f.width(field)
		dst, field = append(dst, field[:width]...), field[width:]
	}
	return dst
}

// escaped reads what follows a backslash. The size is zero if that stands for itself.
func escaped(b []byte) (c byte, size int) {
	if i := strings.IndexByte(controlLetters, b[0]); i >= 0 {
		return controls[i], 1
	}
	base, digits := 8, 0
	if b[0] == 'x' {
		base, digits = 16, 1
	}
	for size = min(len(b), 3); size > digits; size-- {
		if n, err := strconv.ParseUint(string(b[digits:size]), base, 16); err == nil {
			return byte(n), size
		}
	}
	return 0, 0
}
