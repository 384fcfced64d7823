package compiler

import (
	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// offerSequences lets each execution tell currval and lastval what the session has drawn on other connections.
func offerSequences(statement *parser.Statement) {
	for _, call := range statement.Calls {
		is := func(name string) bool {
			return call.Any(func(o *catalog.Overload) bool { return o.BuiltIn() && o.Name.Object == name })
		}
		switch f, saved := call.Node.GetFuncCall(), (parser.Hole{Kind: parser.SequencesHole}); {
		case is("currval") && len(f.Args) == 1:
			f.Funcname, f.Args = parser.Names("shunt", "currval"), append(f.Args, saved.Node())
		case is("lastval") && len(f.Args) == 0:
			f.Funcname, f.Args = parser.Names("shunt", "lastval"), append(f.Args, parser.Hole{Kind: parser.LastValHole}.Node(), saved.Node())
		}
	}
}
