// Package body reads the body of a function to find what it touches.
//
// It errs on the side of finding too much: a name counts even where a WITH query hides it,
// and whatever it cannot follow makes the body opaque.
package body

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// Uses lists the names in a body. A name has a schema only if the body gives one.
type Uses struct {
	Reads  []mapping.Name // tables, views and sequences
	Writes []mapping.Name
	Calls  []mapping.Name
	Types  []mapping.Name
	// Opaque says why the lists may not tell all that the body does, or is empty.
	Opaque string

	assigned    []string // fields of records
	replacesRow bool
}

// MayChange reports whether a trigger with this body could return a row with another value in column.
func (u *Uses) MayChange(column string) bool {
	return u.replacesRow || slices.Contains(u.assigned, column)
}

// Read reads a function. create is the statement that creates it, and source its pg_proc.prosrc.
func Read(language, create, source string) Uses {
	var u Uses
	switch {
	case create == "":
		u.giveUp("it is an aggregate")
	case language == "plpgsql":
		u.readPLpgSQL(create)
	case language == "sql" && source == "": // BEGIN ATOMIC or RETURN
		u.readSQL(create)
	case language == "sql":
		u.readSQL(source)
	default:
		u.giveUp("it is written in " + language)
	}
	return u
}

func (u *Uses) giveUp(reason string) {
	if u.Opaque == "" {
		u.Opaque = reason
	}
}

func (u *Uses) readSQL(sql string) {
	var shape parser.Shape
	var tree *pg.ParseResult
	err := shape.Scan([]byte(sql), true) // refuses what is too deep to parse safely
	if err == nil {
		tree, err = pg.Parse(sql)
	}
	if err != nil {
		u.giveUp(fmt.Sprintf("its body cannot be parsed (%v)", err))
		return
	}
	for _, raw := range tree.Stmts {
		switch raw.Stmt.Node.(type) {
		case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt,
			*pg.Node_CallStmt, *pg.Node_CreateFunctionStmt:
			parser.Walk(raw.Stmt, u.visit)
		default:
			u.giveUp("it runs a statement other than a query or a write")
		}
	}
}

func (u *Uses) visit(m proto.Message) bool {
	switch n := m.(type) {
	case *pg.RangeVar:
		u.Reads = add(u.Reads, n.Schemaname, n.Relname)
	case interface{ GetRelation() *pg.RangeVar }: // INSERT, UPDATE, DELETE and MERGE
		if r := n.GetRelation(); r != nil {
			u.Writes = add(u.Writes, r.Schemaname, r.Relname)
		}
	case *pg.TypeName:
		schema, name := parser.SplitName(n.Names)
		u.Types = add(u.Types, schema, name)
	case *pg.FuncCall:
		u.call(n)
	}
	return true
}

// boundToHome holds the prefixes of built-in functions whose effect belongs to one database or session,
// or which run queries that the body does not show.
var boundToHome = []string{
	"pg_notify", "pg_advisory_", "pg_try_advisory_", "lo_", "set_config", "lastval", "txid_", "pg_current_xact_",
	"query_to_xml", "table_to_xml", "schema_to_xml", "database_to_xml", "ts_stat", "dblink",
}

func (u *Uses) call(call *pg.FuncCall) {
	schema, name := parser.SplitName(call.Funcname)
	u.Calls = add(u.Calls, schema, name)
	switch {
	case slices.ContainsFunc(boundToHome, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		u.giveUp("it calls " + name + ", which acts differently on a target")
	case (name == "nextval" || name == "setval" || name == "currval") && len(call.Args) > 0:
		if sequence := parser.StringConstant(call.Args[0]); sequence != "" {
			u.readSQL("TABLE " + sequence)
		} else {
			u.giveUp("it computes the name of a sequence")
		}
	}
}

func add(names []mapping.Name, schema, object string) []mapping.Name {
	name := mapping.Name{Schema: schema, Object: object}
	if schema == "pg_catalog" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
