package ddl

import pg "github.com/pganalyze/pg_query_go/v6"

// An Exclusion says which of a statement's tables PostgreSQL requires that no cursor of the session is reading.
type Exclusion struct {
	// Verb is the statement's name in the error.
	Verb string
	// Names counts the leading names of its Question that this concerns.
	Names int
}

// ReadExclusion returns the zero Exclusion for a statement that has none.
func ReadExclusion(tree *pg.Node) Exclusion {
	switch n := tree.Node.(type) {
	case *pg.Node_AlterTableStmt:
		return Exclusion{"ALTER TABLE", 1}
	case *pg.Node_IndexStmt:
		return Exclusion{"CREATE INDEX", 1}
	case *pg.Node_ClusterStmt:
		return Exclusion{"CLUSTER", 1}
	case *pg.Node_TruncateStmt:
		return Exclusion{"TRUNCATE", len(n.TruncateStmt.Relations)}
	case *pg.Node_DropStmt:
		if n.DropStmt.RemoveType == pg.ObjectType_OBJECT_TABLE {
			return Exclusion{"DROP TABLE", len(n.DropStmt.Objects)}
		}
	}
	return Exclusion{}
}
