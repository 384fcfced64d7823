// Package datum reproduces PostgreSQL's order, hash and input syntax for a few built-in types.
//
// Whatever it answers is what PostgreSQL 15 to 18 answer under any settings. Where it cannot be
// sure it reports false, and the caller asks PostgreSQL. It converts no encodings and applies no
// type modifiers: strings must be in the database's encoding, and a value on its way into a column
// such as numeric(8,2) or timestamp(0) may yet be rounded to another key.
// Apart from reading arrays and growing the caller's buffer, nothing here allocates.
package datum

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

// A Family is a set of types whose equal values hash alike, and so can share a distribution.
//
// A key of a family is a value in the binary format of its widest type. The Append methods give
// equal values the same bytes. A nil key is NULL; the empty string is empty and not nil.
type Family uint8

// The families of distribution keys. The zero value is no family.
const (
	Integer Family = iota + 1 // smallint, integer and bigint
	Text                      // text and varchar, under a deterministic collation
	UUID
	Date
	Timestamp
	Timestamptz
	Numeric
)

var families = [...]struct {
	name   string
	widest uint32
}{
	Integer:     {"integer", pgtype.Int8OID},
	Text:        {"text", pgtype.TextOID},
	UUID:        {"uuid", pgtype.UUIDOID},
	Date:        {"date", pgtype.DateOID},
	Timestamp:   {"timestamp", pgtype.TimestampOID},
	Timestamptz: {"timestamptz", pgtype.TimestamptzOID},
	Numeric:     {"numeric", pgtype.NumericOID},
}

// FamilyOf returns the family of a type, or false if the type cannot be a distribution key.
func FamilyOf(oid uint32) (Family, bool) {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return Integer, true
	case pgtype.TextOID, pgtype.VarcharOID:
		return Text, true
	case pgtype.UUIDOID:
		return UUID, true
	case pgtype.DateOID:
		return Date, true
	case pgtype.TimestampOID:
		return Timestamp, true
	case pgtype.TimestamptzOID:
		return Timestamptz, true
	case pgtype.NumericOID:
		return Numeric, true
	}
	return 0, false
}

// OID returns the widest type of f, whose binary format its keys have.
func (f Family) OID() uint32 { return families[f].widest }

func (f Family) String() string {
	if f < Integer || f > Numeric {
		return "Family(" + strconv.Itoa(int(f)) + ")"
	}
	return families[f].name
}

// Compare orders two keys that are not NULL. Text is in "C" order.
func (f Family) Compare(a, b []byte) int { return Order(f.OID())(a, b) }

// AppendText appends the key that the input function of f's widest type reads from text.
// It returns dst and false for all but the forms that mean the same under every setting and version.
// A time's Z is taken for UTC, so the session must not redefine it (TimeZone = 'Z+5' does, from 18).
func (f Family) AppendText(dst, text []byte) ([]byte, bool) {
	switch f {
	case Integer:
		if n, ok := parseInteger(trimBlanks(text)); ok {
			return appendInt64(dst, n), true
		}
	case Text:
		if utf8.Valid(text) {
			return appendString(dst, text)
		}
	case UUID:
		if id, ok := parseUUID(text); ok {
			return append(dst, id[:]...), true
		}
	case Date:
		if days, ok := parseDate(trimBlanks(text)); ok {
			return binary.BigEndian.AppendUint32(dst, uint32(days)), true
		}
	case Timestamp, Timestamptz:
		if micros, ok := parseTimestamp(trimBlanks(text), f == Timestamptz); ok {
			return appendInt64(dst, micros), true
		}
	case Numeric:
		return appendNumericText(dst, trimBlanks(text))
	}
	return dst, false
}

// AppendBinary appends the key that equals a binary value of type oid, which may come from a client.
// It returns dst and false if the value is malformed, or if comparing a key with it in PostgreSQL is
// anything other than comparing with one key. A string's encoding is left for PostgreSQL to check.
func (f Family) AppendBinary(dst []byte, oid uint32, value []byte) ([]byte, bool) {
	from, _ := FamilyOf(oid)
	switch {
	case from == Integer && f == Integer:
		if n, ok := readInteger(oid, value); ok {
			return appendInt64(dst, n), true
		}
	case from == Integer && f == Numeric:
		if n, ok := readInteger(oid, value); ok {
			var digits [20]byte
			return appendNumericText(dst, strconv.AppendInt(digits[:0], n, 10))
		}
	case from == Numeric && f == Integer:
		if n, ok := receiveNumeric(value); ok {
			if whole, ok := n.int64(); ok {
				return appendInt64(dst, whole), true
			}
		}
	case from != f:
	case f == Numeric:
		if n, ok := receiveNumeric(value); ok {
			return append(n.appendHeader(dst), n.digits...), true
		}
	case f == Text:
		return appendString(dst, value)
	case f == UUID && len(value) == uuidSize,
		f == Date && validDate(value),
		(f == Timestamp || f == Timestamptz) && validTimestamp(value):
		return append(dst, value...), true
	}
	return dst, false
}

func readInteger(oid uint32, value []byte) (int64, bool) {
	switch {
	case oid == pgtype.Int2OID && len(value) == 2:
		return int64(readInt16(value)), true
	case oid == pgtype.Int4OID && len(value) == 4:
		return int64(readInt32(value)), true
	case oid == pgtype.Int8OID && len(value) == 8:
		return readInt64(value), true
	}
	return 0, false
}

func appendInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

func appendString(dst, s []byte) ([]byte, bool) {
	if bytes.IndexByte(s, 0) >= 0 {
		return dst, false
	}
	if dst == nil {
		dst = []byte{} // the empty string is not NULL
	}
	return append(dst, s...), true
}
