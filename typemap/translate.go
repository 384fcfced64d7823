package typemap

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxDepth bounds the stack that a client's value can take.
	maxDepth = 4096

	wordSize      = 4
	maxDimensions = 6
)

var errMalformed = errors.New("malformed binary value")

// Translate rewrites in place the OIDs inside a binary value, whose type is oid in the database
// translated from. After an error the value is unchanged, so the caller can answer ErrUnknownType
// by loading the types again and retrying. A malformed value is left for PostgreSQL to reject.
//
// A regtype is translated too. A regclass, or another reference to an object that is not built in,
// would name the wrong object and is refused.
func (m *Map) Translate(oid uint32, value []byte) error {
	err := walk{Map: m}.value(oid, value)
	switch {
	case err == nil:
		return walk{Map: m, rewrite: true}.value(oid, value)
	case errors.Is(err, errMalformed):
		return nil
	}
	return err
}

// A walk visits the OIDs in a value. It is passed by value, so depth unwinds with the stack.
type walk struct {
	*Map
	rewrite bool // false for the rehearsal that finds any error
	depth   int
}

func (w walk) value(oid uint32, value []byte) error {
	l, ok := w.link(oid)
	switch {
	case !ok:
		return w.errUnknown(oid)
	case value == nil:
		return nil
	case w.depth == maxDepth:
		return errTooDeep()
	}
	w.depth++
	switch l.shape {
	case domain:
		return w.value(l.inner, value)
	case array:
		return w.array(value)
	case record:
		return w.record(value)
	case span:
		return w.items(l.inner, value, 1) // after the flags
	case multirange:
		return w.items(l.inner, value, wordSize) // after the count
	case typeRef:
		_, err := w.typeOID(value)
		return err
	case objectRef:
		if len(value) == wordSize && binary.BigEndian.Uint32(value) >= firstUnstableOID {
			return errObjectRef()
		}
	case opaque:
	}
	return nil
}

// array visits a dimension count, flags, the element type, two words a dimension, and the elements.
func (w walk) array(value []byte) error {
	if len(value) < 3*wordSize {
		return errMalformed
	}
	dimensions := binary.BigEndian.Uint32(value)
	if dimensions > maxDimensions {
		return errMalformed
	}
	element, err := w.typeOID(value[2*wordSize:])
	if err != nil {
		return err
	}
	return w.items(element, value, (3+2*int(dimensions))*wordSize)
}

// record visits a field count, and then each field's type and value.
func (w walk) record(value []byte) error {
	if len(value) < wordSize {
		return errMalformed
	}
	for rest := value[wordSize:]; len(rest) > 0; {
		field, err := w.typeOID(rest)
		if err != nil {
			return err
		}
		if rest, err = w.item(field, rest[wordSize:]); err != nil {
			return err
		}
	}
	return nil
}

// items visits the values of one type that follow a header.
func (w walk) items(oid uint32, value []byte, headerSize int) (err error) {
	if len(value) < headerSize {
		return errMalformed
	}
	if l, ok := w.link(oid); ok && l.shape == opaque {
		return nil
	}
	for rest := value[headerSize:]; len(rest) > 0 && err == nil; {
		rest, err = w.item(oid, rest)
	}
	return err
}

// item visits the length-prefixed value that starts data.
func (w walk) item(oid uint32, data []byte) (rest []byte, err error) {
	if len(data) < wordSize {
		return nil, errMalformed
	}
	size, data := int(int32(binary.BigEndian.Uint32(data))), data[wordSize:]
	switch {
	case size == -1: // NULL
		return data, nil
	case size < 0 || size > len(data):
		return nil, errMalformed
	}
	return data[size:], w.value(oid, data[:size])
}

// typeOID visits the OID that starts data, and returns it as it was.
func (w walk) typeOID(data []byte) (uint32, error) {
	if len(data) < wordSize {
		return 0, errMalformed
	}
	oid := binary.BigEndian.Uint32(data)
	to, ok := w.OID(oid)
	if !ok {
		return 0, w.errUnknown(oid)
	}
	if w.rewrite {
		binary.BigEndian.PutUint32(data, to)
	}
	return oid, nil
}

func errTooDeep() error {
	return sqlerr.New(pgerrcode.StatementTooComplex,
		fmt.Sprintf("a binary value is nested more than %d levels deep", maxDepth),
		"Nest it less deeply, or cast it to text.")
}

func errObjectRef() error {
	return sqlerr.Unsupported(
		"a regclass or similar value cannot pass between databases in binary format, because its OID differs in each",
		"Cast it to text.")
}
