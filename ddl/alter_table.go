package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Conversion is the USING clause of a change of type.
type Conversion struct {
	SQL string
	// Clock is true if it reads the time of the transaction or the statement, which differs between databases.
	Clock bool
}

func (d *Definition) alterTable(s *pg.AlterTableStmt) {
	d.confine(s)
	d.Alters, d.Descendants, d.Using = true, true, map[string]Conversion{}
	d.only = !s.Relation.Inh
	d.Renames = s.Objtype == pg.ObjectType_OBJECT_TYPE // a ROW of the type reads with a value for each attribute
	var added []string
	for _, n := range s.Cmds {
		if cmd := n.GetAlterTableCmd(); cmd.Subtype == pg.AlterTableType_AT_AddColumn {
			added = append(added, cmd.Def.GetColumnDef().Colname)
		}
	}
	for _, n := range s.Cmds {
		cmd := n.GetAlterTableCmd()
		d.Cascade = d.Cascade || cmd.Behavior == pg.DropBehavior_DROP_CASCADE
		d.Refers = d.Refers || isForeignKey(cmd.Def) || slices.ContainsFunc(cmd.Def.GetColumnDef().GetConstraints(), isForeignKey)
		if s.Objtype == pg.ObjectType_OBJECT_TABLE {
			d.lock = max(d.lock, lockFor(cmd))
		}
		switch cmd.Subtype {
		case pg.AlterTableType_AT_AlterColumnType:
			d.Counts = true
			d.convert(cmd.Name, cmd.Def.GetColumnDef().RawDefault)
		case pg.AlterTableType_AT_SetIdentity:
			d.Counts = true
		case pg.AlterTableType_AT_ColumnDefault, pg.AlterTableType_AT_AddIdentity:
			// The catalog would no longer say what the existing rows were given.
			if slices.Contains(added, cmd.Name) {
				d.Refusal = sqlerr.Unsupported(
					fmt.Sprintf("one statement cannot add column %q to a table on a target, and also change its default", cmd.Name),
					"Use two ALTER TABLE statements in one transaction.")
			}
		case pg.AlterTableType_AT_DetachPartition, pg.AlterTableType_AT_DetachPartitionFinalize:
			d.Standalone = cmd.Def.GetPartitionCmd().GetConcurrent()
		case pg.AlterTableType_AT_SetRelOptions, pg.AlterTableType_AT_ResetRelOptions, pg.AlterTableType_AT_SetOptions,
			pg.AlterTableType_AT_ResetOptions, pg.AlterTableType_AT_SetStatistics, pg.AlterTableType_AT_SetStorage,
			pg.AlterTableType_AT_SetCompression, pg.AlterTableType_AT_ClusterOn, pg.AlterTableType_AT_DropCluster,
			pg.AlterTableType_AT_SetLogged, pg.AlterTableType_AT_SetUnLogged,
			pg.AlterTableType_AT_EnableTrigAll, pg.AlterTableType_AT_DisableTrigAll:
			d.tuning = append(d.tuning, n)
		default:
		}
	}
	if d.Cascade {
		d.Reach = Anything
	}
}

func (d *Definition) convert(column string, using *pg.Node) {
	if using == nil {
		return
	}
	query, err := parser.Deparse(&pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: &pg.SelectStmt{
		TargetList:  []*pg.Node{pg.MakeResTargetNodeWithVal(using, 0)},
		LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT, Op: pg.SetOperation_SETOP_NONE,
	}}})
	d.Refusal = cmp.Or(d.Refusal, err)
	d.Using[column] = Conversion{SQL: strings.TrimPrefix(query, "SELECT "), Clock: readsClock(using)}
}

func readsClock(expression *pg.Node) (reads bool) {
	parser.Walk(expression, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.SQLValueFunction:
			reads = reads || m.Op <= pg.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP_N
		case *pg.FuncCall:
			_, name := parser.SplitName(m.Funcname)
			reads = reads || name == "now" || name == "transaction_timestamp" || name == "statement_timestamp"
		case *pg.String:
			reads = reads || strings.EqualFold(strings.TrimSpace(m.Sval), "now")
		}
		return true
	})
	return reads
}

// Tuning returns the statement that gives a table or index on a target the storage settings
// that this one sets, which are no part of its definition. It is empty if there are none.
func (d *Definition) Tuning(relation mapping.Name) (string, error) {
	if d.tuning == nil {
		return "", nil
	}
	return parser.Deparse(&pg.Node{Node: &pg.Node_AlterTableStmt{AlterTableStmt: &pg.AlterTableStmt{
		Relation: rangeVar(relation, !d.only), Cmds: d.tuning, Objtype: pg.ObjectType_OBJECT_TABLE,
	}}})
}
