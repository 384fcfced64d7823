package rewrite

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
)

// deparseFor writes a query that runs on a route, with a ShareHole in each list of keys of the route's tables.
func (r *rewriter) deparseFor(route *planner.Route, query *pg.Node) string {
	for i, list := range r.plan.KeyLists {
		share := parser.Hole{Kind: parser.ShareHole, Index: i}.Node()
		switch {
		case !slices.Contains(route.Tables, list.Table):
		case list.Items != nil:
			defer func(all []*pg.Node) { *list.Items = all }(*list.Items)
			*list.Items = append(r.oneOfEachType(list.Values), share)
		default:
			array := list.Values[0].Expr
			if cast := array.GetTypeCast(); cast != nil {
				array = cast.Arg
			}
			defer func(whole *pg.Node) { array.Node = whole.Node }(&pg.Node{Node: array.Node})
			array.Node = share.Node
		}
	}
	return r.deparse(query)
}

// oneOfEachType returns the items that every target gets, so that each finds the same type for the list.
func (r *rewriter) oneOfEachType(values []*planner.Value) (items []*pg.Node) {
	type form struct {
		literal parser.LiteralKind
		param   uint32
		cast    string
	}
	var seen []form
	for _, v := range values {
		f := form{cast: CastOf(v)}
		if v.Hole.Kind == parser.ParamHole {
			f.param = r.Params[v.Hole.Index]
		} else {
			f.literal = r.plan.Statement.Shape.Literals[v.Hole.Index].Kind
		}
		if !slices.Contains(seen, f) {
			seen = append(seen, f)
			items = append(items, v.Expr)
		}
	}
	return items
}

// CastOf returns the name of the type that a Plain value is cast to, as SQL, or "".
func CastOf(v *planner.Value) string {
	if cast := v.Expr.GetTypeCast(); cast != nil {
		return quote.Ident(parser.Strings(cast.TypeName.Names)...)
	}
	return ""
}
