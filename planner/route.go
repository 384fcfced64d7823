package planner

import "github.com/pgshunt/pgshunt/mapping"

// A Route says which databases run a query.
type Route struct {
	// Anchor is set if the query's result is the union of its results on the targets that hold Anchor's rows.
	Anchor *Table
	// peers holds the tables that take Anchor's part in the other branches of a UNION ALL, or in the writes of its CTEs.
	peers []*Table
	// Choice holds the databases of which any one can run it otherwise.
	Choice mapping.Set
	Tables []*Table
	Reason string
	// Write is set if the query changes a table on several targets.
	Write *Write
}

// databases returns all that r may take.
func (r *Route) databases() mapping.Set {
	if r.Anchor != nil {
		return r.Anchor.Distribution.Targets
	}
	return r.Choice
}

// Reads returns the databases whose tables r may read.
func (r *Route) Reads() mapping.Set {
	if r.Tables == nil || r.onlyInserts() {
		return mapping.Set{}
	}
	return r.databases()
}

// onlyInserts reports whether r's one table is a distributed one that it adds rows to.
func (r *Route) onlyInserts() bool {
	return r.Anchor != nil && len(r.Tables) == 1 && r.Anchor.Source.IsTarget() && r.Anchor.Source.Query.Node.GetInsertStmt() != nil
}

// Resolve returns the databases that run r with these keys. If all is false, any one of them is enough.
func (r *Route) Resolve(keys Keys) (dbs mapping.Set, all bool, err error) {
	dbs, all = r.Choice, r.Write != nil
	if r.Anchor != nil {
		needed := r.Anchor.Needed(keys)
		for _, peer := range r.peers {
			needed = needed.Union(peer.Needed(keys))
		}
		dbs, all = needed, !needed.Empty()
		if !all { // one target still gives the empty result, or the error
			dbs = r.Anchor.Candidates
		}
	}
	for _, t := range r.Tables {
		if err := t.checkAccepted(dbs); err != nil {
			return dbs, all, err
		}
	}
	return dbs, all, nil
}

// A Write says what each of its route's databases is given to change.
// With neither Rows nor Dealt they all run the same statement, on their own rows or their own copy.
type Write struct {
	Table *Table
	// Rows holds, for each row of VALUES, the condition that finds its target. That is nil under round robin.
	Rows []Condition
	// Dealt is the gather whose rows are divided among the targets. Only those that get some run the write, unless Everywhere.
	Dealt      *Gather
	Everywhere bool
}

// PlaceRow returns the target of a row of VALUES. It reports false if the key cannot be read.
func (w *Write) PlaceRow(row int, keys Keys) (mapping.Database, bool) {
	targets := w.Rows[row].targets(w.Table.Distribution, keys)
	return targets.Nth(0), targets.Len() == 1
}

// A Deal says how gathered rows find their targets.
type Deal struct {
	Distribution *mapping.Distribution
	// Output is the position of the key, which is to be cast to TypeName. If that is empty, there is none.
	Output   int
	TypeName string
}
