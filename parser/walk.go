package parser

import (
	"reflect"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// Walk visits m and then, unless visit returns false, all that is in it. A *pg.Node is visited before what it holds.
// It reads the structs themselves, which is several times faster than protobuf's reflection.
func Walk(m proto.Message, visit func(proto.Message) bool) {
	node, isNode := m.(*pg.Node)
	switch pointer := reflect.ValueOf(m); {
	case pointer.IsNil() || !visit(m):
	case !isNode:
		for i, fields := 0, pointer.Elem(); i < fields.NumField(); i++ {
			walkField(fields.Field(i), visit)
		}
	case node.Node != nil && node.GetParamRef() == nil:
		walkField(reflect.ValueOf(node.Node).Elem().Field(0), visit)
	}
}

func walkField(field reflect.Value, visit func(proto.Message) bool) {
	switch kind := field.Kind(); {
	case kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Interface, field.IsNil():
	case kind == reflect.Pointer:
		Walk(field.Interface().(proto.Message), visit)
	case kind == reflect.Slice:
		for i := range field.Len() {
			walkField(field.Index(i), visit)
		}
	default: // a oneof, which holds a struct of one field
		walkField(field.Elem().Elem().Field(0), visit)
	}
}

// WalkNodes is Walk for those who care only for nodes.
func WalkNodes(m proto.Message, visit func(*pg.Node) bool) {
	Walk(m, func(m proto.Message) bool {
		node, ok := m.(*pg.Node)
		return !ok || visit(node)
	})
}
