package parser

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
)

// NamesIn returns the names in a tree whose meaning only home knows, each once.
func NamesIn(tree *pg.Node) (keys []catalog.Key) {
	seen := map[catalog.Key]bool{}
	want := func(key catalog.Key) {
		if !seen[key] {
			seen[key], keys = true, append(keys, key)
		}
	}
	Walk(tree, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.RangeVar:
			want(relationKey(m))
		case *pg.TypeName:
			want(nameKey(catalog.TypeName, m.Names))
		case *pg.A_Expr:
			want(nameKey(catalog.OperatorName, m.Name))
		case *pg.SubLink:
			if m.OperName != nil {
				want(nameKey(catalog.OperatorName, m.OperName))
			}
		case *pg.CollateClause:
			want(nameKey(catalog.CollationName, m.Collname))
		case *pg.FuncCall:
			want(nameKey(catalog.FunctionName, m.Funcname))
			if key, ok := sequenceKey(m); ok {
				want(key)
			}
		}
		return true
	})
	return keys
}

// fetch looks up all the names in a tree at once, since each look-up may be a trip to home.
func (b *binder) fetch(tree *pg.Node) {
	keys := slices.DeleteFunc(NamesIn(tree), func(key catalog.Key) bool {
		_, known := b.entries[key]
		return known
	})
	if len(keys) == 0 || b.err != nil {
		return
	}
	entries, err := b.catalog.LookUp(keys)
	b.fail(err)
	for i, entry := range entries {
		b.entries[keys[i]] = entry
	}
}

func (b *binder) entry(key catalog.Key) catalog.Entry { return b.entries[key] }

func relationKey(name *pg.RangeVar) catalog.Key {
	return catalog.Key{Kind: catalog.RelationName, Schema: name.Schemaname, Name: name.Relname}
}

func nameKey(kind catalog.Kind, parts []*pg.Node) catalog.Key {
	schema, name := SplitName(parts)
	return catalog.Key{Kind: kind, Schema: schema, Name: name}
}

var sequenceFunctions = []string{"nextval", "currval", "setval", "next_identity"}

// sequenceKey returns the sequence that a call such as nextval('s') or setval(pg_get_serial_sequence('t', 'id'), 1) names.
func sequenceKey(f *pg.FuncCall) (catalog.Key, bool) {
	if _, name := SplitName(f.Funcname); len(f.Args) == 0 || !slices.Contains(sequenceFunctions, name) {
		return catalog.Key{}, false
	}
	key := catalog.Key{Kind: catalog.SequenceName, Name: StringConstant(f.Args[0])}
	if inner := f.Args[0].GetFuncCall(); len(inner.GetArgs()) == 2 {
		if _, name := SplitName(inner.Funcname); name == "pg_get_serial_sequence" && StringConstant(inner.Args[1]) != "" {
			key.Name, key.Column = StringConstant(inner.Args[0]), StringConstant(inner.Args[1])
		}
	}
	return key, key.Name != ""
}

// StringConstant returns the string that n is, under any casts, or "".
func StringConstant(n *pg.Node) string {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	return n.GetAConst().GetSval().GetSval()
}
