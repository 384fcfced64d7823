package copydata

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// AppendLine appends the line of text or CSV that COPY TO writes for some values. forceQuote has an element for each.
func (f *Format) AppendLine(dst []byte, values [][]byte, forceQuote []bool) []byte {
	for i, value := range values {
		if i > 0 {
			dst = append(dst, f.Delimiter)
		}
		switch {
		case value == nil:
			dst = append(dst, f.Null...)
		case f.Kind == Text:
			dst = f.appendEscaped(dst, value)
		case forceQuote[i] || f.needsQuotes(value) || len(values) == 1 && string(value) == `\.`:
			dst = f.appendQuoted(dst, value)
		default:
			dst = append(dst, value...)
		}
	}
	return append(dst, '\n')
}

func (f *Format) needsQuotes(value []byte) bool {
	for i := 0; i < len(value); i += f.width(value[i:]) {
		if c := value[i]; c == f.Delimiter || c == f.Quote || c == '\n' || c == '\r' {
			return true
		}
	}
	return bytes.Equal(value, f.Null)
}

func (f *Format) appendQuoted(dst, value []byte) []byte {
	dst = append(dst, f.Quote)
	copied := 0
	for i := 0; i < len(value); i += f.width(value[i:]) {
		if c := value[i]; c == f.Quote || c == f.Escape {
			dst, copied = append(append(dst, value[copied:i]...), f.Escape), i
		}
	}
	return append(append(dst, value[copied:]...), f.Quote)
}

func (f *Format) appendEscaped(dst, value []byte) []byte {
	copied := 0
	for i := 0; i < len(value); i += f.width(value[i:]) {
		switch c := value[i]; {
		case c >= '\b' && c <= '\r':
			dst, copied = append(append(dst, value[copied:i]...), '\\', controlLetters[strings.IndexByte(controls, c)]), i+1
		case c == '\\' || c == f.Delimiter:
			dst, copied = append(append(dst, value[copied:i]...), '\\'), i
		}
	}
	return append(dst, value[copied:]...)
}

var errLooksLikeMarker = sqlerr.Unsupported("a column's default is written like the NULL or DEFAULT marker of this COPY",
	"Use another marker, or give the column in the file.")

// AppendField appends a field that COPY FROM reads as value. Unlike COPY TO, it keeps a value from passing for a marker.
func (f *Format) AppendField(dst, value []byte) ([]byte, error) {
	switch {
	case f.Kind == Binary:
		return wire.AppendValue(dst, value), nil
	case value == nil:
		return append(dst, f.Null...), nil
	case f.Kind == CSV:
		return f.appendQuoted(dst, value), nil
	}
	start := len(dst)
	isMarker := func() bool { return bytes.Equal(dst[start:], f.Null) || f.IsDefault(dst[start:]) }
	if dst = f.appendEscaped(dst, value); isMarker() && len(value) > 0 && value[0] < 0x80 {
		dst = f.appendEscaped(fmt.Appendf(dst[:start], `\%03o`, value[0]), value[1:])
	}
	if isMarker() {
		return dst, errLooksLikeMarker
	}
	return dst, nil
}

// Rewrite appends to dst a row of other fields, which are already in the format, and makes row that one.
func (f *Format) Rewrite(dst []byte, row *Row, fields [][]byte) []byte {
	start := len(dst)
	if f.Kind == Binary {
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(fields)))
	}
	for i, field := range fields {
		if i > 0 && f.Kind != Binary {
			dst = append(dst, f.Delimiter)
		}
		dst = append(dst, field...)
	}
	body := row.body()
	if f.Kind != Binary && len(body) <= maxShown {
		row.written = 1 + len(body)
	}
	dst = append(dst, row.Bytes[len(body):]...)
	row.Bytes = dst[start:len(dst):len(dst)]
	return dst
}

// WidenFault makes a Faulty row count some added fields, so that its fault stays the same.
func (f *Format) WidenFault(row *Row, added int) {
	if f.Kind == Binary && row.Line > 0 && !bytes.HasPrefix(row.Bytes, []byte(BinaryTrailer)) {
		binary.BigEndian.PutUint16(row.Bytes, binary.BigEndian.Uint16(row.Bytes)+uint16(added))
	}
}
