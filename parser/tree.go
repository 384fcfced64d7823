// Package parser reads statements, in three steps of growing cost.
//
// A Shape lifts the literals out of the text in one scan, and keys the plan cache.
// Parse gives a tree in which holes stand for those literals. Bind resolves the tree's names as
// PostgreSQL does, by query level. A Template turns a tree back into text, with its holes to be filled.
// Nothing here knows of targets.
package parser

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// parse reads text. It gauges the depth anew, since the library may take for code what a session takes for a string.
func parse(text string) ([]*pg.RawStmt, error) {
	if textDepth(text) > maxOwnDepth {
		return nil, errTooDeep
	}
	encoded, err := parser.ParseToProtobuf(text)
	if refusal, ok := errors.AsType[*parser.Error](err); ok {
		syntax := sqlerr.New(pgerrcode.SyntaxError, refusal.Message, "")
		syntax.Position = int32(refusal.Cursorpos)
		return nil, syntax
	} else if err != nil {
		return nil, err
	}
	var result pg.ParseResult
	if err := (proto.UnmarshalOptions{RecursionLimit: 8 * MaxDepth}).Unmarshal(encoded, &result); err != nil {
		return nil, sqlerr.New(pgerrcode.CharacterNotInRepertoire, "a name in the statement is not valid UTF-8",
			"Set client_encoding to UTF8.")
	}
	return result.Stmts, nil
}

// Split returns the offsets at which each statement of the shape's text starts and ends.
func Split(shape *Shape) ([][2]int, error) {
	statements, err := parse(shape.parseable())
	spans := make([][2]int, len(statements))
	for i, s := range statements {
		spans[i] = [2]int{int(s.StmtLocation), int(s.StmtLocation + s.StmtLen)}
		if s.StmtLen == 0 {
			spans[i][1] = len(shape.Text)
		}
	}
	return spans, err
}

// Parse returns a tree for each statement of the shape's text.
func Parse(shape *Shape) ([]*pg.Node, error) {
	statements, err := parse(shape.parseable())
	trees := make([]*pg.Node, len(statements))
	for i, s := range statements {
		trees[i] = s.Stmt
	}
	return trees, err
}

// ParseQuery reads one statement that comes from home's catalog or from the router itself.
func ParseQuery(sql string) (*pg.Node, error) {
	var shape Shape
	if err := shape.Scan([]byte(sql), true); err != nil {
		return nil, err
	}
	statements, err := parse(sql)
	if err != nil {
		return nil, err
	}
	if len(statements) != 1 {
		return nil, fmt.Errorf("expected one statement, and found %d", len(statements))
	}
	return statements[0].Stmt, nil
}

// ParseExpr is ParseQuery for one expression.
func ParseExpr(sql string) (*pg.Node, error) {
	query, err := ParseQuery("SELECT " + sql)
	if err != nil {
		return nil, err
	}
	return query.GetSelectStmt().TargetList[0].GetResTarget().Val, nil
}

// Strings returns the parts of a dotted name. A star gives an empty string.
func Strings(nodes []*pg.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.GetString_().GetSval()
	}
	return names
}

// SplitName returns the last part of a dotted name, and the part before it if there is one.
func SplitName(nodes []*pg.Node) (schema, name string) {
	if len(nodes) > 1 {
		schema = nodes[len(nodes)-2].GetString_().GetSval()
	}
	return schema, nodes[len(nodes)-1].GetString_().GetSval()
}

// Conjuncts returns the conditions that must all hold for a condition to hold.
func Conjuncts(condition *pg.Node) []*pg.Node {
	if condition == nil {
		return nil
	}
	and := condition.GetBoolExpr()
	if and.GetBoolop() != pg.BoolExprType_AND_EXPR {
		return []*pg.Node{condition}
	}
	var all []*pg.Node
	for _, arg := range and.Args {
		all = append(all, Conjuncts(arg)...)
	}
	return all
}
