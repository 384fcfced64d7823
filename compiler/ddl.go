package compiler

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// onContents compiles TRUNCATE, LOCK and VACUUM, which run where their tables' rows are.
func (c *compilation) onContents(tree *pg.Node) (*Program, error) {
	relations, err := parser.Relations(namedRelations(tree), c.Home)
	if err != nil {
		return nil, err
	}
	p := &Program{Effects: Effects{Standalone: tree.GetVacuumStmt().GetIsVacuumcmd()}}
	p.Effects.Writes = tree.GetTruncateStmt() != nil
	choice := mapping.Everywhere
	for _, relation := range relations {
		p.Effects.ChangesSession = p.Effects.ChangesSession || p.Effects.Writes && relation.RunsCode
		place, placed := atHome, planner.Placed(c.Layout, relation.Name)
		if placed != nil {
			if place, err = planner.Holders(c.Layout, placed, relation); err != nil {
				return nil, err
			}
			if placed.Distribution != nil && placed.Targets().Len() > 1 || placed.Copies.Len() > 1 {
				place = mapping.Set{}
			}
		}
		if choice = choice.Intersect(place); choice.Empty() {
			return nil, sqlerr.Unsupported(fmt.Sprintf("this statement on %s spans several databases", relation.Name),
				"Name tables that are on one target, or use SELECT, INSERT or DELETE with one value of the key.")
		}
	}
	p.Action = &Utility{Choice: choice.Prefer(atHome)}
	return p, nil
}

// definition compiles DDL, which runs at home and must leave the twins as their targets have them.
func (c *compilation) definition(tree *pg.Node) (*Program, error) {
	p := &Program{Action: &Utility{Choice: atHome}, Effects: changesSession}
	e := &p.Effects
	e.Defines, e.Writes, e.Standalone = true, true, standalone(tree)
	switch n := tree.Node.(type) {
	case *pg.Node_CreateStmt:
		e.Temporary = temporary(n.CreateStmt.Relation)
	case *pg.Node_ViewStmt:
		e.Indirect = n.ViewStmt.Replace
		return p, nil // a view's query is only stored
	case *pg.Node_CreateFunctionStmt:
		e.Indirect = n.CreateFunctionStmt.Replace
		return p, nil
	case *pg.Node_CommentStmt, *pg.Node_CreateTableAsStmt:
		return p, nil
	case *pg.Node_IndexStmt, *pg.Node_CreateSeqStmt, *pg.Node_CreateEnumStmt, *pg.Node_CreateRoleStmt:
	default:
		e.Indirect = !e.Standalone
	}
	relations, err := parser.Relations(namedRelations(tree), c.Home)
	for _, relation := range relations {
		if placed := c.Layout.Relations[relation.Name]; placed != nil && !placed.Targets().Empty() {
			return nil, sqlerr.Unsupported(fmt.Sprintf("%s is on a target, and this statement would change it at home alone", relation.Name),
				"Make the change directly at home and on each of its targets, and then repeat the call that placed it.")
		}
	}
	return p, err
}

// namedRelations returns the relations that a statement names, but for those that it only takes as a pattern.
func namedRelations(tree *pg.Node) (names []*pg.RangeVar) {
	parser.Walk(tree, func(m proto.Message) bool {
		if name, ok := m.(*pg.RangeVar); ok {
			names = append(names, name)
		}
		_, isPattern := m.(*pg.TableLikeClause)
		return !isPattern
	})
	if create := tree.GetCreateStmt(); create != nil {
		names = names[1:] // the new table, which may hide another of its name
	}
	return names
}

func temporary(name *pg.RangeVar) bool {
	return name.Relpersistence == "t" || name.Schemaname == "pg_temp"
}

// standalone reports whether DDL may be of a kind that PostgreSQL refuses in a transaction block.
func standalone(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_CreatedbStmt, *pg.Node_DropdbStmt, *pg.Node_AlterDatabaseStmt, *pg.Node_AlterSystemStmt,
		*pg.Node_CreateTableSpaceStmt, *pg.Node_DropTableSpaceStmt, *pg.Node_ReindexStmt, *pg.Node_ClusterStmt,
		*pg.Node_CreateSubscriptionStmt, *pg.Node_AlterSubscriptionStmt, *pg.Node_DropSubscriptionStmt:
		return true
	case *pg.Node_IndexStmt:
		return n.IndexStmt.Concurrent
	case *pg.Node_DropStmt:
		return n.DropStmt.Concurrent
	case *pg.Node_AlterTableStmt:
		return n.AlterTableStmt.Cmds[0].GetAlterTableCmd().Def.GetPartitionCmd().GetConcurrent()
	}
	return false
}
