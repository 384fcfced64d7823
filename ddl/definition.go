package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Reach says what a statement could change that a target has too.
type Reach uint8

// The reaches. A kind of statement that is not known here reaches Anything.
const (
	Anything Reach = iota
	Named          // the relations that it names, and what it creates
	Nothing
)

// A Definition is a statement that changes the catalog. What it does is learnt from home's
// catalog afterwards, so this holds only what spares that work, and what the catalog does not keep.
type Definition struct {
	Question
	Reach Reach
	// Standalone is true if it may be of a kind that cannot run in a transaction block.
	Standalone bool
	// Temporary is true if it surely creates a temporary object.
	Temporary bool
	// Alters is true if it changes the first of Names in a way that may read its rows.
	Alters bool
	// Refers is true if it adds a foreign key to the first of Names.
	Refers bool
	// Like is true if it copies the definition of a table, and so perhaps its guard.
	Like bool
	// Roles is true if it changes a role or a membership.
	Roles bool
	// Renames is true if it changes how other definitions read.
	Renames bool
	Cascade bool
	// Counts is true if it depends on the current value of a sequence that it names, or whose table it names.
	Counts bool
	// Blocking is the text without CONCURRENTLY, if it has that.
	Blocking string
	// Refusal, if set, is the error for a statement that turns out to name or change a placed relation.
	Refusal error

	// Using holds the USING clauses of ALTER TABLE, by column.
	Using  map[string]Conversion
	tuning []*pg.Node
	only   bool
	lock   LockMode
}

// Concerns reports whether the statement could change something that a target has, or must have.
func (d *Definition) Concerns(names *Resolution) bool {
	return d.Reach == Anything || names.MapsNew || slices.ContainsFunc(names.Relations, func(r Relation) bool {
		return r.Placed || r.Needed
	})
}

// ReadDefinition reads a statement that is no query, Maintenance or Materialization.
func ReadDefinition(tree *pg.Node) *Definition {
	d := &Definition{}
	switch n := tree.Node.(type) {
	case *pg.Node_CreateStmt:
		d.createTable(n.CreateStmt)
	case *pg.Node_ViewStmt:
		d.create(n.ViewStmt.View, n.ViewStmt.Replace)
	case *pg.Node_CreateFunctionStmt:
		d.create(dotted(n.CreateFunctionStmt.Funcname), n.CreateFunctionStmt.Replace)
	case *pg.Node_AlterTableStmt:
		d.alterTable(n.AlterTableStmt)
	case *pg.Node_IndexStmt:
		d.Reach, d.Alters, d.lock, d.only = Named, true, shareMode, !n.IndexStmt.Relation.Inh
		if d.ask(n.IndexStmt.Relation); n.IndexStmt.Concurrent {
			blocking := proto.CloneOf(tree)
			blocking.GetIndexStmt().Concurrent = false
			d.concurrently(blocking)
		}
	case *pg.Node_DropStmt:
		d.drop(tree)
	case *pg.Node_RenameStmt:
		d.rename(n.RenameStmt)
	case *pg.Node_AlterObjectSchemaStmt:
		d.Renames = true
	case *pg.Node_AlterEnumStmt:
		d.Renames = n.AlterEnumStmt.OldVal != ""
	case *pg.Node_AlterSeqStmt:
		d.Counts = true
		d.ask(n.AlterSeqStmt.Sequence)
	case *pg.Node_DropOwnedStmt:
		d.Cascade = n.DropOwnedStmt.Behavior == pg.DropBehavior_DROP_CASCADE
	case *pg.Node_CreateTrigStmt:
		d.confine(tree)
		d.lock, d.only = shareRowExclusive, true
	case *pg.Node_CreatePolicyStmt, *pg.Node_AlterPolicyStmt:
		if d.confine(tree); len(d.Names) == 1 { // any other table is only read
			d.lock, d.only = accessExclusive, true
		}
	case *pg.Node_RuleStmt, *pg.Node_CreateForeignTableStmt:
		d.confine(tree)
	case *pg.Node_CreatePublicationStmt, *pg.Node_AlterPublicationStmt:
		d.confine(tree)
		d.Refusal = sqlerr.Unsupported("a publication at home would have none of the rows of a table that is on a target",
			"Publish the table directly on its targets.")
	case *pg.Node_CreateSchemaStmt:
		if n.CreateSchemaStmt.SchemaElts == nil {
			d.Reach = Nothing
		}
	case *pg.Node_CreateRoleStmt, *pg.Node_AlterRoleStmt, *pg.Node_DropRoleStmt, *pg.Node_GrantRoleStmt:
		d.Reach, d.Roles = Nothing, true
	case *pg.Node_CreatedbStmt, *pg.Node_DropdbStmt, *pg.Node_AlterDatabaseStmt, *pg.Node_AlterSystemStmt,
		*pg.Node_CreateTableSpaceStmt, *pg.Node_DropTableSpaceStmt,
		*pg.Node_CreateSubscriptionStmt, *pg.Node_AlterSubscriptionStmt, *pg.Node_DropSubscriptionStmt:
		d.Reach, d.Standalone = Nothing, true
	case *pg.Node_CommentStmt, *pg.Node_SecLabelStmt, *pg.Node_AlterDefaultPrivilegesStmt, *pg.Node_CreateStatsStmt,
		*pg.Node_CreateSeqStmt, *pg.Node_CreateEnumStmt, *pg.Node_CreateDomainStmt, *pg.Node_CompositeTypeStmt, *pg.Node_CreateRangeStmt,
		*pg.Node_CreateExtensionStmt, *pg.Node_AlterRoleSetStmt, *pg.Node_AlterDatabaseSetStmt,
		*pg.Node_CreateTableAsStmt:
		d.Reach = Nothing
	}
	return d
}

// Creation returns the Definition of a query that makes a table of its rows.
func Creation(table *pg.RangeVar) *Definition {
	d := &Definition{}
	d.create(table, false)
	return d
}

func (d *Definition) create(name *pg.RangeVar, replace bool) {
	switch d.Temporary = name.Relpersistence == "t" || name.Schemaname == "pg_temp"; {
	case d.Temporary:
		d.Reach = Nothing
		return
	case !replace:
		d.Reach = Named
	}
	d.Schema, d.Creates = name.Schemaname, name.Relname
}

func (d *Definition) createTable(s *pg.CreateStmt) {
	d.create(s.Relation, false)
	d.Like = slices.ContainsFunc(s.TableElts, func(n *pg.Node) bool { return n.GetTableLikeClause() != nil })
	if !d.Temporary || s.InhRelations != nil {
		d.confine(s)
		d.Names = d.Names[1:] // the new table, which may hide another of its name
		if s.Partbound != nil && len(d.Names) == 1 {
			d.lock, d.only = accessExclusive, true
		}
	}
}

// confine says that the statement changes no relation that a tree does not name.
func (d *Definition) confine(tree proto.Message) {
	d.Reach = Named
	d.askAll(tree)
}

// concurrently records the blocking form of a statement that has CONCURRENTLY.
func (d *Definition) concurrently(blocking *pg.Node) {
	d.Standalone = true
	d.Blocking, d.Refusal = parser.Deparse(blocking)
}

func (d *Definition) drop(tree *pg.Node) {
	s := tree.GetDropStmt()
	d.Cascade = s.Behavior == pg.DropBehavior_DROP_CASCADE
	ownName := 0 // how many parts of each name follow those of the table
	switch s.RemoveType {
	case pg.ObjectType_OBJECT_TRIGGER, pg.ObjectType_OBJECT_POLICY, pg.ObjectType_OBJECT_RULE:
		ownName = 1
	case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW, pg.ObjectType_OBJECT_INDEX:
	default:
		return
	}
	d.lock, d.only = accessExclusive, s.RemoveType != pg.ObjectType_OBJECT_TABLE
	for _, object := range s.Objects {
		parts := object.GetList().Items
		d.ask(dotted(parts[:len(parts)-ownName]))
	}
	if !d.Cascade {
		d.Reach = Named
	}
	switch {
	case s.Concurrent && (d.Cascade || len(s.Objects) > 1): // home refuses it
		d.Reach, d.Standalone = Nothing, true
	case s.Concurrent:
		blocking := proto.CloneOf(tree)
		blocking.GetDropStmt().Concurrent = false
		d.concurrently(blocking)
	}
}

func (d *Definition) rename(s *pg.RenameStmt) {
	d.Renames = true
	switch {
	case s.Relation != nil:
		if d.confine(s); s.RenameType != pg.ObjectType_OBJECT_INDEX {
			d.lock, d.only = accessExclusive, s.RenameType != pg.ObjectType_OBJECT_COLUMN
		}
	case s.RenameType == pg.ObjectType_OBJECT_ROLE:
		d.Roles = true
		d.Refusal = sqlerr.Unsupported("a role cannot be renamed while it has rights on what the targets hold",
			"Create a role of the new name, make it a member of this one or use REASSIGN OWNED, and grant it what it needs.")
	}
}
