package parser

import (
	"bytes"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Same reports whether two expressions are written alike, but for how they name their columns.
func (s *Statement) Same(a, b *pg.Node) bool {
	c := &comparer{Statement: s}
	same := c.messages(a.ProtoReflect(), b.ProtoReflect())
	if same {
		s.Pinned = append(s.Pinned, c.compared...)
	}
	return same
}

type comparer struct {
	*Statement
	compared []int // literals
}

func (c *comparer) messages(a, b protoreflect.Message) bool {
	if x, ok := a.Interface().(*pg.Node); ok {
		return c.nodes(x, b.Interface().(*pg.Node))
	}
	fields := a.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.Name() != "location" && (a.Has(field) != b.Has(field) || a.Has(field) && !c.values(field, a.Get(field), b.Get(field))) {
			return false
		}
	}
	return true
}

func (c *comparer) nodes(a, b *pg.Node) bool {
	if a == b {
		return true
	}
	switch x, y := c.refs[a], c.refs[b]; {
	case (x == nil) != (y == nil):
		return false
	case x != nil && (x.Kind == ColumnOf || y.Kind == ColumnOf):
		return x.Kind == y.Kind && x.Column == y.Column
	}
	x, _ := HoleOf(a)
	if y, _ := HoleOf(b); x.Kind == LiteralHole && y.Kind == LiteralHole && x != y {
		c.compared = append(c.compared, x.Index, y.Index)
		return bytes.Equal(c.Shape.Source(x.Index), c.Shape.Source(y.Index))
	}
	kind := a.ProtoReflect().WhichOneof(nodeKinds)
	return kind == b.ProtoReflect().WhichOneof(nodeKinds) &&
		(kind == nil || c.messages(a.ProtoReflect().Get(kind).Message(), b.ProtoReflect().Get(kind).Message()))
}

func (c *comparer) values(field protoreflect.FieldDescriptor, a, b protoreflect.Value) bool {
	switch {
	case field.Kind() != protoreflect.MessageKind:
		return a.Equal(b)
	case !field.IsList():
		return c.messages(a.Message(), b.Message())
	case a.List().Len() != b.List().Len():
		return false
	}
	for i := range a.List().Len() {
		if !c.messages(a.List().Get(i).Message(), b.List().Get(i).Message()) {
			return false
		}
	}
	return true
}

var nodeKinds = (*pg.Node)(nil).ProtoReflect().Descriptor().Oneofs().Get(0)
