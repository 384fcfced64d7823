package compiler

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Copy sends the client's COPY to one of some databases, each of which has all of its table.
type Copy struct{ Choice mapping.Set }

func (*Copy) action() {}

var errCopySpans = sqlerr.Unsupported("this COPY spans several databases", "Use SELECT or INSERT, or copy the rows of one target at a time.")

// copy compiles the COPY of a table.
func (c *compilation) copy(s *pg.CopyStmt) (*Program, error) {
	relations, err := parser.Relations([]*pg.RangeVar{s.Relation}, c.Home)
	if err != nil {
		return nil, err
	}
	action := &Copy{Choice: atHome}
	p := &Program{Action: action}
	p.Effects.Writes, p.Effects.Sequences = s.IsFrom, s.IsFrom
	if len(relations) == 0 { // home words the error
		return p, nil
	}
	table := relations[0]
	p.Effects.ChangesSession = s.IsFrom && table.RunsCode
	switch placed := planner.Placed(c.Layout, table.Name); {
	case placed == nil && !s.IsFrom && c.Layout.Relations[table.Name] != nil: // COPY alone passes a twin's guard by
		return nil, errUnreachableRows(table.Name)
	case placed == nil:
	case placed.Targets().Len() > 1 && (s.IsFrom || placed.Distribution != nil):
		return nil, errCopySpans
	default:
		action.Choice, err = planner.Holders(c.Layout, placed, table)
	}
	return p, err
}

func errUnreachableRows(name mapping.Name) error {
	return sqlerr.Unsupported(fmt.Sprintf("the rows of %s are not at home, and no mapping in force reaches them", name),
		"A SELECT from it says where they are. Enable routing, or map the table again.")
}
