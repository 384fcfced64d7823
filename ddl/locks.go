package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
)

// A LockMode is a mode of LOCK TABLE, numbered as in PostgreSQL. Zero is none.
type LockMode int32

// The modes that make readers or writers wait.
const (
	shareMode LockMode = iota + 5
	shareRowExclusive
	exclusive
	accessExclusive
)

var lockModeNames = map[LockMode]string{
	shareMode: "SHARE", shareRowExclusive: "SHARE ROW EXCLUSIVE", exclusive: "EXCLUSIVE", accessExclusive: "ACCESS EXCLUSIVE",
}

// A Lock is one that a statement is sure to take, and that makes readers or writers wait.
type Lock struct {
	Table mapping.Name `json:"table"`
	Mode  string       `json:"mode"`
	// Only is true if the table's descendants may not be locked.
	Only bool `json:"only"`
}

func (m LockMode) on(table mapping.Name, only bool) []Lock {
	if m < shareMode || table == (mapping.Name{}) {
		return nil
	}
	return []Lock{{table, lockModeNames[m], only}}
}

// Locks returns those on the tables that the statement names.
func (d *Definition) Locks(names *Resolution) (locks []Lock) {
	for i, r := range names.Relations {
		mode := d.lock
		if i > 0 && d.Alters { // a foreign key refers to it
			if !d.Refers {
				break
			}
			mode = shareRowExclusive
		}
		locks = append(locks, mode.on(r.Table, d.only)...)
	}
	return locks
}

// Locks returns those of TRUNCATE, and of a LOCK that waits.
func (m *Maintenance) Locks(names *Resolution) (locks []Lock) {
	var mode LockMode
	named := m.tree.GetTruncateStmt().GetRelations()
	if lock := m.tree.GetLockStmt(); lock != nil && !lock.Nowait {
		mode, named = LockMode(lock.Mode), lock.Relations
	} else if m.Truncates {
		mode = accessExclusive
	}
	for i, n := range named {
		locks = append(locks, mode.on(names.Relations[i].Name, !n.GetRangeVar().Inh)...)
	}
	for _, table := range names.Reached {
		if !slices.ContainsFunc(locks, func(l Lock) bool { return l.Table == table }) {
			locks = append(locks, mode.on(table, true)...)
		}
	}
	return locks
}

// lockFor returns the mode that a subcommand of ALTER TABLE takes, or zero if that lets writers go on.
func lockFor(cmd *pg.AlterTableCmd) LockMode {
	switch cmd.Subtype {
	case pg.AlterTableType_AT_SetStatistics, pg.AlterTableType_AT_SetOptions, pg.AlterTableType_AT_ResetOptions,
		pg.AlterTableType_AT_SetRelOptions, pg.AlterTableType_AT_ResetRelOptions, pg.AlterTableType_AT_ClusterOn,
		pg.AlterTableType_AT_DropCluster, pg.AlterTableType_AT_ValidateConstraint, pg.AlterTableType_AT_AttachPartition,
		pg.AlterTableType_AT_DetachPartitionFinalize:
		return 0
	case pg.AlterTableType_AT_EnableTrig, pg.AlterTableType_AT_EnableAlwaysTrig, pg.AlterTableType_AT_EnableReplicaTrig,
		pg.AlterTableType_AT_EnableTrigAll, pg.AlterTableType_AT_EnableTrigUser,
		pg.AlterTableType_AT_DisableTrig, pg.AlterTableType_AT_DisableTrigAll, pg.AlterTableType_AT_DisableTrigUser:
		return shareRowExclusive
	default:
		if isForeignKey(cmd.Def) {
			return shareRowExclusive
		}
		return accessExclusive
	}
}

func isForeignKey(n *pg.Node) bool {
	return n.GetConstraint().GetContype() == pg.ConstrType_CONSTR_FOREIGN
}
