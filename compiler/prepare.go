package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// Prepare is SQL's PREPARE. Home keeps the statement too, so that it checks it and lists it.
type Prepare struct{ Name string }

// Execute is SQL's EXECUTE.
type Execute struct {
	Name string
	// Arguments holds the expressions that give its parameters.
	Arguments []*parser.Template
	// Calls is true if they call a function, so that evaluating them again may have an effect.
	Calls bool
}

func (c *compilation) execute(tree *pg.Node) (*Program, error) {
	s := tree.GetExecuteStmt()
	p := c.opaque() // its effects are those of a statement that only home knows
	p.pins = c.pin(parser.Lift(tree, c.Shape))
	action := &Execute{Name: s.Name}
	for _, argument := range s.Params {
		parser.WalkNodes(argument, func(n *pg.Node) bool {
			action.Calls = action.Calls || n.GetFuncCall() != nil
			return !action.Calls
		})
		sql, err := parser.Deparse(parser.Select(&pg.SelectStmt{TargetList: []*pg.Node{parser.Item("", argument)}}))
		if err != nil {
			return nil, err
		}
		action.Arguments = append(action.Arguments, parser.NewTemplate(sql[len("SELECT "):]))
	}
	p.Action = action
	return p, nil
}
