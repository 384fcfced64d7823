package typemap

import (
	"errors"
	"fmt"
)

// ErrUnknownType means that one of the two databases lacked a type when its Types were loaded.
var ErrUnknownType = errors.New("type is not known in both databases")

// A Map translates in one direction. It is safe for concurrent use.
type Map struct {
	from  *Types
	links map[uint32]link
}

// A link is a type that both databases have.
type link struct {
	to    uint32
	inner uint32 // in the database translated from
	shape shape
}

// New matches the types of two databases by schema and name.
func New(from, to *Types) *Map {
	oids := make(map[identity]uint32, len(to.byOID))
	for oid := range to.byOID {
		oids[to.identity(oid)] = oid
	}
	m := &Map{from: from, links: make(map[uint32]link, len(from.byOID))}
	for oid, def := range from.byOID {
		if other, ok := oids[from.identity(oid)]; ok {
			m.links[oid] = link{to: other, inner: def.inner, shape: def.shape}
		}
	}
	return m
}

// OID returns the other database's OID for a type. A built-in type keeps its own.
func (m *Map) OID(oid uint32) (uint32, bool) {
	l, ok := m.link(oid)
	return l.to, ok
}

func (m *Map) link(oid uint32) (link, bool) {
	if oid < firstUnstableOID {
		return link{to: oid, shape: builtinShape(oid)}, true
	}
	l, ok := m.links[oid]
	return l, ok
}

func (m *Map) errUnknown(oid uint32) error {
	if def, ok := m.from.byOID[oid]; ok {
		return fmt.Errorf("%w: %s.%s", ErrUnknownType, def.schema, def.name)
	}
	return fmt.Errorf("%w: OID %d", ErrUnknownType, oid)
}
