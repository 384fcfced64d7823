package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func transaction(s *pg.TransactionStmt) (*Program, error) {
	t := &Transaction{Savepoint: s.SavepointName, Chain: s.Chain, Isolation: isolation(s.Options)}
	switch s.Kind {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN:
		t.Verb, t.Tag = Begin, "BEGIN"
	case pg.TransactionStmtKind_TRANS_STMT_START:
		t.Verb, t.Tag = Begin, "START TRANSACTION"
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT:
		t.Verb, t.Tag = Commit, "COMMIT"
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		t.Verb, t.Tag = Rollback, "ROLLBACK"
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		t.Verb, t.Tag = Savepoint, "SAVEPOINT"
	case pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		t.Verb, t.Tag = Release, "RELEASE"
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		t.Verb, t.Tag = RollbackTo, "ROLLBACK"
	default:
		return nil, sqlerr.Unsupported("a client's own two-phase commit cannot pass through the router", "Use COMMIT.")
	}
	return &Program{Action: t}, nil
}

func setConstraints(s *pg.ConstraintsSetStmt) *Program {
	t := &Transaction{Verb: SetConstraints, Tag: "SET CONSTRAINTS", Deferred: s.Deferred}
	for _, n := range s.Constraints {
		t.Constraints = append(t.Constraints, mapping.Name{Schema: n.GetRangeVar().Schemaname, Object: n.GetRangeVar().Relname})
	}
	return &Program{Action: t}
}

// isolation returns the level that a transaction's options name, or "".
func isolation(options []*pg.Node) (level string) {
	for _, n := range options {
		if option := n.GetDefElem(); option.GetDefname() == "transaction_isolation" {
			level = parser.StringConstant(option.Arg)
		}
	}
	return level
}
