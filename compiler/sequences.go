package compiler

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// rewriteSequenceCalls lets each execution tell currval and lastval what the session has drawn on other connections.
func rewriteSequenceCalls(plan *planner.Plan) {
	for _, call := range plan.Statement.Calls {
		fetched := slices.IndexFunc(plan.Effects.Fetched, func(f planner.FetchedCall) bool { return f.Call == call })
		is := func(name string) bool {
			return call.Any(func(o *catalog.Overload) bool { return o.BuiltIn() && o.Name.Object == name })
		}
		switch f, saved := call.Node.GetFuncCall(), (parser.Hole{Kind: parser.SequencesHole}); {
		case fetched >= 0:
			f.Funcname, f.Args = parser.Names("shunt", "currval"), []*pg.Node{parser.Hole{Kind: parser.CurrValHole, Index: fetched}.Node()}
		case is("currval") && len(f.Args) == 1:
			f.Funcname, f.Args = parser.Names("shunt", "currval"), append(f.Args, saved.Node())
		case is("lastval") && len(f.Args) == 0:
			f.Funcname = parser.Names("shunt", "lastval")
			f.Args = append(f.Args, parser.Hole{Kind: parser.LastValHole}.Node(), saved.Node())
		}
	}
}
