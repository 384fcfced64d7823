package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// offerLastVal lets each execution give lastval() a value, for when the last sequence was not home's.
func offerLastVal(statement *parser.Statement) error {
	offers := map[*pg.Node]*pg.Node{}
	for _, call := range statement.Calls {
		if call.Any(func(o *catalog.Overload) bool { return o.BuiltIn() && o.Name.Object == "lastval" }) {
			offer, err := parser.Expr("COALESCE($1::pg_catalog.int8, pg_catalog.lastval())", parser.Hole{Kind: parser.LastValHole}.Node())
			if err != nil {
				return err
			}
			offers[call.Node] = offer
		}
	}
	parser.WalkNodes(statement.Tree, func(n *pg.Node) bool { // a function in FROM gives the item its name
		if item := n.GetRangeFunction(); item != nil && item.Alias == nil && offers[item.Functions[0].GetList().Items[0]] != nil {
			item.Alias = &pg.Alias{Aliasname: "lastval"}
		}
		return true
	})
	statement.KeepNames(func() {
		for call, offer := range offers {
			call.Node = offer.Node
		}
	})
	return nil
}
