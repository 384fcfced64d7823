package ddl

import (
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
)

// Staging is the temporary table from which shunt.staged_rows reads.
const Staging = `pg_temp."pgshunt rows"`

// A Materialization is CREATE or REFRESH MATERIALIZED VIEW.
//
// Only its own query can fill a materialized view, and home cannot run one that reads a placed table. So the router
// runs that query into Staging, and the view's own reads from there. The client's query stays in the view as a
// WITH query that nothing refers to: PostgreSQL never plans it, but follows its renames and dependencies.
type Materialization struct {
	Question
	// Refreshes is true for REFRESH, and then Names holds only the view.
	Refreshes bool
	// Empty is true under WITH NO DATA.
	Empty bool

	create *pg.CreateTableAsStmt
}

// ReadMaterialization returns nil for any other statement.
func ReadMaterialization(tree *pg.Node) *Materialization {
	if refresh := tree.GetRefreshMatViewStmt(); refresh != nil {
		m := &Materialization{Refreshes: true, Empty: refresh.SkipData}
		m.ask(refresh.Relation)
		return m
	}
	create := tree.GetCreateTableAsStmt()
	if create.GetObjtype() != pg.ObjectType_OBJECT_MATVIEW {
		return nil
	}
	m := &Materialization{Question: Question{Viewed: true}, Empty: create.Into.SkipData, create: create}
	m.askAll(create.Query)
	return m
}

// Stage returns the statement that runs the new view's query into Staging.
func (m *Materialization) Stage() (string, error) {
	return stage(m.create.Query, m.create.Into.ColNames, m.Empty)
}

// StageAgain is Stage for an existing view, given its definition and its columns.
func StageAgain(definition string, columns []string) (string, error) {
	tree, err := parser.ParseQuery(definition)
	if err != nil {
		return "", err
	}
	names := make([]*pg.Node, len(columns))
	for i, column := range columns {
		names[i] = pg.MakeStrNode(column)
	}
	return stage(tree.GetSelectStmt().WithClause.Ctes[0].GetCommonTableExpr().Ctequery, names, false)
}

func stage(query *pg.Node, columns []*pg.Node, empty bool) (string, error) {
	tree, err := parser.ParseQuery("CREATE TABLE " + Staging + " AS SELECT")
	if err != nil {
		return "", err
	}
	create := tree.GetCreateTableAsStmt()
	create.Query, create.Into.ColNames, create.Into.SkipData = query, columns, empty
	return parser.Deparse(tree)
}

// Create returns the statement that makes the view of the staged rows, whose columns are given as in CREATE TABLE.
func (m *Materialization) Create(columns string) (string, error) {
	query, err := parser.ParseQuery("WITH definition AS (SELECT) SELECT * FROM shunt.staged_rows() AS staged (" + columns + ")")
	if err != nil {
		return "", err
	}
	query.GetSelectStmt().WithClause.Ctes[0].GetCommonTableExpr().Ctequery = m.create.Query
	create := proto.CloneOf(m.create)
	create.Query = query
	return parser.Deparse(&pg.Node{Node: &pg.Node_CreateTableAsStmt{CreateTableAsStmt: create}})
}
