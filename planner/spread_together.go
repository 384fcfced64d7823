package planner

import (
	"slices"

	"github.com/pgshunt/pgshunt/parser"
)

// placeWritesTogether has each target run an UPDATE or DELETE along with those in its CTEs, if it needs no other target's rows.
// Foreign keys then act, and are checked, when the whole statement ends. It returns nil if it cannot, or if no foreign key could tell.
func (sp *spreader) placeWritesTogether(root *parser.Query) *Route {
	ctes := slices.DeleteFunc(slices.Clone(root.Children), func(q *parser.Query) bool { return q.Target == nil })
	if sp.options.Floor != "" || sp.options.Stages != nil || !sp.writesTarget(root) ||
		!slices.ContainsFunc(ctes, func(q *parser.Query) bool { return q.Target.Table.Referenced }) {
		return nil
	}
	t := sp.tables[root.Target]
	route := &Route{Choice: t.Candidates, Write: &Write{Table: t}, Reason: "each target has all that the statement's writes need"}
	if t.distributed() {
		route.Anchor = t
	} else if !t.writtenCopies() {
		return nil
	}
	for _, q := range append(ctes, root) {
		own := sp.tables[q.Target]
		if q.Node.GetUpdateStmt() == nil && q.Node.GetDeleteStmt() == nil || q.Where.GetCurrentOfExpr() != nil || sp.movesRows(q) ||
			own.Distribution != t.Distribution || own.Candidates != t.Candidates {
			return nil
		}
		alone := newPlacer(sp.analysis) // it takes the rows that the other writes return as given
		for _, other := range ctes {
			alone.shipped[part{level: other}] = other != q
		}
		r := alone.levelRegion(q)
		if alone.whyNotWritable(r, own) != "" || !sp.readsOwnTargetsChanges(r, own) {
			return nil
		}
		if route.Tables = append(route.Tables, r.tables...); own != t && t.distributed() {
			route.peers = append(route.peers, own)
		}
	}
	return route
}

// readsOwnTargetsChanges reports whether a write needs, of the rows that other writes return, only those from its own target.
func (sp *spreader) readsOwnTargetsChanges(r *region, anchor *Table) bool {
	inside := func(s *parser.Source) bool { return r.sources[s] }
	tied := func(c parser.Column) bool { return sp.boundedByKey(c, anchor, inside) }
	for reader := range r.sources {
		write := reader.Subquery()
		if write == nil || write.Target == nil || !anchor.distributed() {
			continue
		}
		key, keyed := sp.tables[write.Target].key()
		i := slices.IndexFunc(write.Outputs, func(o parser.Output) bool { return keyed && sp.Statement.IsColumn(o.Expr, key) })
		if i < 0 || reader.Open || !slices.ContainsFunc(sp.boundingDirectly(parser.Column{Source: reader, Index: i}), tied) {
			return false
		}
	}
	return true
}
