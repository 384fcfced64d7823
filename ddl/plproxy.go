package ddl

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

const plproxy = "plproxy"

// A Proxying is DDL that needs the extension plproxy, for which the router stands in.
type Proxying struct {
	// Call is what home runs for the extension. If Tag is set, that takes the statement's place, and otherwise it comes first.
	Call, Tag string
	// Body is the offset of the AS of CREATE FUNCTION, or zero.
	Body int32
}

// ReadProxying returns nil for a statement that has nothing to do with PL/Proxy.
func ReadProxying(tree *pg.Node) *Proxying {
	const ensure, require = "CALL shunt.plproxy_create('nothing')", "CALL shunt.plproxy_require()"
	switch create, drop := tree.GetCreateExtensionStmt(), tree.GetDropStmt(); {
	case create.GetExtname() == plproxy && create.IfNotExists:
		return &Proxying{Call: "CALL shunt.plproxy_create('notice')", Tag: "CREATE EXTENSION"}
	case create.GetExtname() == plproxy:
		return &Proxying{Call: "CALL shunt.plproxy_create('fail')", Tag: "CREATE EXTENSION"}
	case drop.GetRemoveType() == pg.ObjectType_OBJECT_EXTENSION && slices.Equal(parser.Strings(drop.Objects), []string{plproxy}):
		return &Proxying{
			Call: fmt.Sprintf("CALL shunt.plproxy_drop(%t, %t)", drop.MissingOk, drop.Behavior == pg.DropBehavior_DROP_CASCADE),
			Tag:  "DROP EXTENSION",
		}
	case tree.GetAlterExtensionStmt().GetExtname() == plproxy:
		return &Proxying{Call: require, Tag: "ALTER EXTENSION"}
	case tree.GetCommentStmt().GetObjtype() == pg.ObjectType_OBJECT_EXTENSION &&
		tree.GetCommentStmt().Object.GetString_().GetSval() == plproxy:
		return &Proxying{Call: require, Tag: "COMMENT"}
	case tree.GetCreateForeignServerStmt().GetFdwname() == plproxy:
		return &Proxying{Call: ensure}
	}
	options := map[string]*pg.DefElem{}
	for _, option := range tree.GetCreateFunctionStmt().GetOptions() {
		options[option.GetDefElem().Defname] = option.GetDefElem()
	}
	if options["language"].GetArg().GetString_().GetSval() != plproxy {
		return nil
	}
	return &Proxying{Call: ensure, Body: options["as"].GetLocation()}
}
