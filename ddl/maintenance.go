package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// Maintenance is a statement on the storage of tables: TRUNCATE, LOCK, VACUUM, ANALYZE, REINDEX or CLUSTER.
// Each database gets it with the tables whose rows are there.
type Maintenance struct {
	Question
	// Standalone is true if it may be of a kind that cannot run in a transaction block.
	Standalone bool
	// Truncates is true for TRUNCATE, which must not reach the twins, and Restarts for its RESTART IDENTITY.
	Truncates, Restarts bool

	tree *pg.Node
}

// ReadMaintenance reads such a statement.
func ReadMaintenance(tree *pg.Node) *Maintenance {
	m := &Maintenance{tree: tree}
	m.askAll(tree)
	sweep := allTables
	switch n := tree.Node.(type) {
	case *pg.Node_TruncateStmt:
		m.Truncates, m.Restarts = true, n.TruncateStmt.RestartSeqs
		m.Descendants = !slices.ContainsFunc(n.TruncateStmt.Relations, func(n *pg.Node) bool { return !n.GetRangeVar().Inh })
		m.Referrers = n.TruncateStmt.Behavior == pg.DropBehavior_DROP_CASCADE
	case *pg.Node_LockStmt:
		m.Viewed = true
	case *pg.Node_VacuumStmt:
		m.Standalone = n.VacuumStmt.IsVacuumcmd
	case *pg.Node_ClusterStmt:
		m.Standalone, sweep = true, clusteredTables
	case *pg.Node_ReindexStmt:
		m.Standalone = true
		if n.ReindexStmt.Kind == pg.ReindexObjectType_REINDEX_OBJECT_SYSTEM {
			sweep = ""
		}
	}
	if m.Names == nil {
		m.Sweep = sweep
	}
	return m
}

// AtHome returns the TRUNCATE for the named tables that are not placed, or "" if there are none.
func (m *Maintenance) AtHome(names *Resolution) (string, error) {
	tree := proto.CloneOf(m.tree)
	truncate := tree.GetTruncateStmt()
	named := truncate.Relations
	truncate.Relations = nil
	for i, n := range named {
		if !names.Relations[i].Placed {
			truncate.Relations = append(truncate.Relations, n)
		}
	}
	if truncate.Relations == nil {
		return "", nil
	}
	return parser.Deparse(tree)
}

// OnTarget returns the statements for a target that has the tables for which holds is true.
func (m *Maintenance) OnTarget(names *Resolution, holds func(mapping.Name) bool) ([]string, error) {
	var statements []string
	for _, tree := range m.narrow(m.subjectsOn(names, holds)) {
		sql, err := parser.Deparse(tree)
		if err != nil {
			return nil, err
		}
		statements = append(statements, sql)
	}
	return statements, nil
}

// A subject is a relation under its full name, with its place among the statement's names, or -1.
type subject struct {
	name  mapping.Name
	place int
}

// subjectsOn returns the relations that the statement acts on in one target.
func (m *Maintenance) subjectsOn(names *Resolution, holds func(mapping.Name) bool) (subjects []subject) {
	for i, r := range names.Relations {
		if r.Placed && holds(r.Table) {
			subjects = append(subjects, subject{r.Name, i})
		}
	}
	if m.Truncates { // the target finds the rest itself, since it has all that descend from its tables or refer to them
		return subjects
	}
	schema := m.tree.GetReindexStmt().GetName()
	ofSchema := m.tree.GetReindexStmt().GetKind() == pg.ReindexObjectType_REINDEX_OBJECT_SCHEMA
	for _, name := range names.Reached {
		if holds(name) && (!ofSchema || name.Schema == schema) &&
			!slices.ContainsFunc(subjects, func(s subject) bool { return s.name == name }) {
			subjects = append(subjects, subject{name, -1})
		}
	}
	return subjects
}

// narrow returns the statement with the subjects in place of its own names, once for each if it takes only one.
func (m *Maintenance) narrow(subjects []subject) (trees []*pg.Node) {
	if subjects == nil {
		return nil
	}
	tree := proto.CloneOf(m.tree)
	switch n := tree.Node.(type) {
	case *pg.Node_TruncateStmt:
		n.TruncateStmt.Relations = list(subjects, n.TruncateStmt.Relations)
		n.TruncateStmt.RestartSeqs = false // a sequence restarts at its owner
	case *pg.Node_LockStmt:
		n.LockStmt.Relations = list(subjects, n.LockStmt.Relations)
	case *pg.Node_VacuumStmt:
		named := n.VacuumStmt.Rels
		n.VacuumStmt.Rels = nil
		for _, s := range subjects {
			relation := &pg.VacuumRelation{Relation: rangeVar(s.name, true)}
			if s.place >= 0 {
				relation.VaCols = named[s.place].GetVacuumRelation().VaCols
			}
			n.VacuumStmt.Rels = append(n.VacuumStmt.Rels, &pg.Node{Node: &pg.Node_VacuumRelation{VacuumRelation: relation}})
		}
	default:
		for _, s := range subjects {
			trees = append(trees, m.on(s))
		}
		return trees
	}
	return []*pg.Node{tree}
}

func list(subjects []subject, named []*pg.Node) (names []*pg.Node) {
	for _, s := range subjects {
		name := rangeVar(s.name, s.place < 0 || named[s.place].GetRangeVar().Inh)
		names = append(names, &pg.Node{Node: &pg.Node_RangeVar{RangeVar: name}})
	}
	return names
}

// on returns CLUSTER or REINDEX for one subject.
func (m *Maintenance) on(s subject) *pg.Node {
	tree := proto.CloneOf(m.tree)
	if cluster := tree.GetClusterStmt(); cluster != nil {
		cluster.Relation = rangeVar(s.name, true)
		return tree
	}
	reindex := tree.GetReindexStmt()
	reindex.Relation = rangeVar(s.name, true)
	if s.place < 0 {
		reindex.Kind, reindex.Name = pg.ReindexObjectType_REINDEX_OBJECT_TABLE, ""
	}
	return tree
}
