package stage

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
)

// A builder moves the first part of a host's work into a subquery.
type builder struct {
	*stager
	host  *parser.Query
	query *pg.SelectStmt
	// items holds what moves of the host's FROM, and whole is true if that is all of it.
	items []*parser.Source
	whole bool
	// join is the join whose left side moves, if one does.
	join *parser.Source
	// replaced holds the nodes that have become references to the subquery's columns.
	replaced map[*pg.Node]bool
}

// build stages some calls of one phase. If a guard of theirs cannot be evaluated twice, it only computes that.
func (s *stager) build(host *parser.Query, ready, all []*site) {
	first := ready[0]
	b := &builder{
		stager: s, host: host, query: &pg.SelectStmt{},
		items: host.From, whole: first.phase != fromPhase, replaced: map[*pg.Node]bool{},
	}
	s.spellOutputs(host, first.Call)
	if !b.whole {
		b.takePrefix(first)
	}
	sorts := first.phase == outputPhase && !s.returnsSets(host.Select.TargetList...)
	if len(b.items) > 0 && !s.oneRow(host) {
		s.checkAllRowsRead(host, first, sorts)
	}
	if s.err != nil {
		return
	}
	s.single[host.Select] = s.oneRow(host)
	conditions := b.takeConditions()
	stage := &Stage{Alias: s.names.Fresh("calls"), Single: len(b.items) == 0 && conditions == nil}
	if sorts {
		b.takeOrder()
	}
	if !slices.ContainsFunc(ready, b.computeGuard) {
		stage.Outputs = s.bareOutputs(first, len(all))
		for _, places := range b.distinct(ready, all) {
			stage.Calls = append(stage.Calls, b.addCall(places))
		}
		s.stages = append(s.stages, stage)
	}
	stage.Single = stage.Single && b.query.LimitCount == nil && stage.Calls != nil && stage.Calls[0].Due == 0
	b.query.WhereClause = parser.And(conditions)
	if b.query.LimitCount == nil {
		fence(b.query)
	}
	b.replaceItems(parser.Subselect(parser.Select(b.query), &pg.Alias{Aliasname: stage.Alias}))
}

// fence keeps the conditions around a subquery out of it.
func fence(query *pg.SelectStmt) {
	query.LimitOffset, query.LimitOption = parser.Number(0), pg.LimitOption_LIMIT_OPTION_COUNT
}

// distinct returns the places of each call to be made, among which its own comes first.
func (b *builder) distinct(ready, all []*site) (calls [][]*site) {
	left := slices.Clone(all)
	grouped := slices.DeleteFunc(slices.Clone(ready), func(at *site) bool { return !at.grouped })
	for _, at := range append(grouped, ready...) {
		if !slices.Contains(left, at) {
			continue
		}
		places := []*site{at}
		left = slices.DeleteFunc(left, func(other *site) bool {
			shared := other != at && b.shares(at, other)
			if shared {
				places = append(places, other)
			}
			return shared || other == at
		})
		calls = append(calls, places)
	}
	return calls
}

// shares reports whether PostgreSQL makes one call for two that are written.
func (b *builder) shares(at, other *site) bool {
	nestedSet := func(at *site) bool {
		return at.Query == b.host && b.returnsSet(at.Call) && at.parent.GetResTarget() == nil
	}
	merged := at.grouped && other.phase >= inputPhase || nestedSet(at) && nestedSet(other) || b.inEqualKeys(at, other)
	return merged && b.Same(at.Node, other.Node)
}

// inEqualKeys reports whether two calls are in two keys of ORDER BY or DISTINCT ON that are one to PostgreSQL.
func (b *builder) inEqualKeys(at, other *site) bool {
	keys := slices.Concat(b.host.OrderBy, b.host.DistinctOn)
	around := func(at *site) int {
		return slices.IndexFunc(keys, func(key *pg.Node) bool { return key != nil && contains(at.Node, key) })
	}
	i, j := around(at), around(other)
	return i >= 0 && j >= 0 && i != j && b.Same(keys[i], keys[j])
}

// output adds a column, and returns a reference to it.
func (b *builder) output(stem string, value *pg.Node) *pg.Node {
	name := b.names.Fresh(stem)
	b.query.TargetList = append(b.query.TargetList, parser.Item(name, value))
	return parser.ColumnRef(name)
}

// takePrefix chooses the items that come before a lateral one.
func (b *builder) takePrefix(at *site) {
	side := leafOn([]*pg.Node{at.part}, b.host)
	for ; side.Parent != nil; side = side.Parent {
		join := side.Parent
		kept := join.Join.Jointype == pg.JoinType_JOIN_INNER || join.Join.Jointype == pg.JoinType_JOIN_LEFT
		if !kept || join.Join.Alias != nil || side == join.Right && b.join != nil {
			b.refuse(at.Call, "for each row of this kind of join", "Put the items that it refers to, and the call, in a subquery.")
		} else if side == join.Right {
			b.join = join
		}
	}
	b.items = slices.Clone(b.host.From[:slices.Index(b.host.From, side)])
	if b.join != nil {
		b.items = append(b.items, b.join.Left)
	}
}

// checkAllRowsRead refuses a call for each row if PostgreSQL would stop before the last, or start over.
// If sorts, the stage takes the host's own LIMIT along.
func (s *stager) checkAllRowsRead(host *parser.Query, at *site, sorts bool) {
	if sorts && host.Select.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES {
		s.refuse(at.Call, "beside WITH TIES, which evaluates a row too many", "Put WITH TIES in a subquery that gives the arguments.")
	}
	reads := at.phase <= keyPhase && (host.OrderBy != nil || host.Aggregates)
	for q := host; q != nil; q = q.Parent {
		if q.CTE != nil && slices.ContainsFunc(q.CTE.Readers, func(reader *parser.Source) bool { return q.Contains(reader.Query) }) {
			s.refuse(at.Call, "for each row of a recursive query", "Call it on the rows of the finished query.")
		}
		reads = reads || q != host && (q.Select.GetSortClause() != nil || q.Aggregates || q.Select.GetLarg() != nil && !q.Select.All)
		limited := q.Select.GetLimitCount() != nil && (q != host || !sorts)
		if !reads && (limited || q.InExists()) {
			s.refuse(at.Call, "for each row until LIMIT or EXISTS has enough",
				"Add ORDER BY, or put the LIMIT in a subquery that gives the arguments.")
		}
		reads = reads || q.SubLink != nil
	}
}

// moves reports whether a reference is to one of the items that move.
func (b *builder) moves(ref *parser.Ref) bool {
	if ref == nil || ref.Level != b.host {
		return false
	}
	for source := ref.Column.Source; source != nil; source = source.Parent {
		if slices.Contains(b.items, source) {
			return true
		}
	}
	return b.whole
}

// takeConditions takes from the host the conditions that PostgreSQL tests before it makes the calls.
func (b *builder) takeConditions() (taken []*pg.Node) {
	take := func(clause **pg.Node) {
		*clause = parser.And(slices.DeleteFunc(parser.Conjuncts(*clause), func(condition *pg.Node) bool {
			stays := anyNode(func(n *pg.Node) bool { return b.refersTo(n, b.host) && !b.moves(b.Ref(n)) }, condition)
			early := b.whole || b.repeatable(condition) || anyNode(func(n *pg.Node) bool { return b.moves(b.Ref(n)) }, condition)
			if stays || !early || b.decidesOnCall(condition) {
				return false
			}
			taken = append(taken, condition)
			return true
		}))
	}
	take(&b.host.Select.WhereClause)
	if b.join != nil && b.join.Join.Jointype == pg.JoinType_JOIN_INNER && b.join.Join.Quals != nil {
		take(&b.join.Join.Quals)
		b.join.Join.Quals = cmp.Or(b.join.Join.Quals, b.expr("true"))
	}
	// A level that a constant condition or LIMIT 0 leaves without rows runs nothing of its FROM.
	for q := b.host; q.Reader != nil && q.Parent.Select != nil && q.Parent.SelfContained(); q = q.Parent {
		outer := q.Parent.Select
		gates := parser.Conjuncts(outer.WhereClause)
		if outer.LimitCount != nil {
			gates = append(gates, b.expr("($1)::pg_catalog.int8 IS DISTINCT FROM 0", outer.LimitCount))
		}
		for _, gate := range gates {
			if b.repeatable(gate) && b.Inspect(gate).Refs == nil {
				taken = append(taken, proto.CloneOf(gate))
			}
		}
	}
	return taken
}

// decidesOnCall reports whether a condition has a call in it that is made for the host's rows.
func (b *builder) decidesOnCall(condition *pg.Node) bool {
	return anyNode(func(n *pg.Node) bool {
		return b.functions[n.GetFuncCall()] != nil && b.Call(n) != nil && b.hostOf(b.Call(n)) == b.host
	}, condition)
}

// takeOrder moves ORDER BY, DISTINCT ON and LIMIT. PostgreSQL makes the calls of the rows that OFFSET skips too.
func (b *builder) takeOrder() {
	outer := b.host.Select
	var written []*pg.Node
	for _, item := range outer.SortClause {
		written = append(written, item.GetSortBy().Node)
	}
	written = append(written, outer.DistinctClause...)
	for i, key := range slices.Concat(b.host.OrderBy, b.host.DistinctOn) {
		if key != written[i] && !b.replaced[key] { // an output
			key.Node, b.replaced[key] = b.output("key", &pg.Node{Node: key.Node}).Node, true
		}
		written[i].Node = key.Node
	}
	b.query.SortClause, outer.SortClause = outer.SortClause, nil
	b.query.DistinctClause, outer.DistinctClause = outer.DistinctClause, nil
	if outer.LimitCount == nil {
		return
	}
	b.query.LimitCount, b.query.LimitOption = outer.LimitCount, outer.LimitOption
	outer.LimitCount, outer.LimitOption = nil, pg.LimitOption_LIMIT_OPTION_DEFAULT
	if outer.LimitOffset != nil {
		const count, offset = "($1)::pg_catalog.int8", "COALESCE(($2)::pg_catalog.int8, 0)"
		const sum = "CASE WHEN " + count + " > 0 THEN " + count + " + " + offset + " ELSE " + count + " END"
		b.query.LimitCount = proto.CloneOf(b.expr(sum, b.query.LimitCount, outer.LimitOffset))
		outer.LimitOption = pg.LimitOption_LIMIT_OPTION_COUNT
	}
}

// addCall adds a call's columns, and puts its result in each of the places that it is made for.
func (b *builder) addCall(places []*site) *Call {
	at := places[0]
	f, args := b.function(at.Call), b.arguments(at.Call)
	if f.Outputs == nil {
		b.fail(f.Errorf("Call it in FROM, with AS and a list of columns.", "the columns of its record are not known"))
		return &Call{}
	}
	call := &Call{Function: f, Due: len(b.query.TargetList)}
	call.Constants, call.Constant = b.constants(f, args)
	call.Constant = call.Constant && at.guards == nil
	b.output("due", b.guarded(at.guards, b.expr("''::pg_catalog.text")))
	for i, arg := range args {
		b.output("argument", b.guarded(at.guards, b.expr(asText(f.Arguments[i].Type), arg)))
	}
	var results []string
	for range f.Outputs {
		results = append(results, parser.Strings(b.output("result", b.expr("NULL::pg_catalog.text")).GetColumnRef().Fields)[0])
	}
	for _, place := range places {
		b.putResult(place, f, results)
	}
	return call
}

// asText returns the SQL that gives $1, as a value of a type, in text that reads back the same under any settings.
func asText(t plproxy.Type) string {
	if slices.Contains([]string{"pg_catalog.text", "pg_catalog.int4", "pg_catalog.int8"}, t.SQL) {
		return fmt.Sprintf("$1::%s::pg_catalog.text", t.SQL) // which is much faster
	}
	return fmt.Sprintf("shunt.exact_text($1::%s)", typeName(t))
}

// replaceItems puts the subquery in the place of the items that have moved into it, and points the references to those at its columns.
func (b *builder) replaceItems(subquery *pg.Node) {
	outer := b.host.Select
	for _, item := range b.items {
		b.query.FromClause = append(b.query.FromClause, item.Node)
	}
	placeholder := &pg.Node{}
	if b.join == nil {
		outer.FromClause = append([]*pg.Node{placeholder}, outer.FromClause[len(b.items):]...)
	} else {
		outer.FromClause, b.join.Join.Larg = outer.FromClause[len(b.items)-1:], placeholder
		b.keepJoinColumns()
	}
	if b.whole {
		b.query.LockingClause, outer.LockingClause = outer.LockingClause, nil
	}
	type identity struct {
		column parser.Column
		name   string
	}
	carried := map[identity]*pg.Node{}
	var keys []*pg.Node
	b.KeepNames(func() {
		parser.WalkNodes(b.host.Node, func(n *pg.Node) bool {
			ref := b.Ref(n)
			if !b.moves(ref) || b.replaced[n] {
				return true
			}
			_, name := parser.SplitName(n.GetColumnRef().Fields)
			value := &pg.Node{Node: n.Node}
			if ref.Kind == parser.WholeRow || ref.Kind == parser.ExpandedRow {
				name, value = "row", parser.RowOf(ref.Column.Source.Alias)
			}
			id := identity{ref.Column, name}
			if carried[id] == nil || ref.Kind == parser.UnknownRef {
				carried[id] = b.output(name, value)
			}
			if b.dependent(ref) {
				keys = append(keys, proto.CloneOf(carried[id]))
			}
			n.Node = proto.CloneOf(carried[id]).Node
			if ref.Kind == parser.ExpandedRow {
				n.Node = b.expr("($1).*", carried[id]).Node
			}
			return false
		})
	})
	placeholder.Node, outer.GroupClause = subquery.Node, append(outer.GroupClause, keys...)
}

// dependent reports whether a reference outside the host's aggregates is allowed because GROUP BY has its table's primary key,
// which the subquery's rows lack.
func (b *builder) dependent(ref *parser.Ref) bool {
	if ref.Kind != parser.ColumnOf || !b.GroupsByKey(ref.Column.Source) || ref.Column.Definition().PrimaryKey {
		return false
	}
	s := b.host.Select
	aggregates := func(call *parser.Call) bool { return combinesRows(call) && contains(ref.Node, call.Node) }
	return contains(ref.Node, slices.Concat(s.TargetList, s.SortClause, []*pg.Node{s.HavingClause})...) &&
		!slices.ContainsFunc(b.host.Calls, aggregates)
}

// keepJoinColumns gives the subquery, under their own names, the columns that USING compares above it.
func (b *builder) keepJoinColumns() {
	var kept []string
	for join := b.join; join != nil; join = join.Parent {
		for _, pair := range join.Using() {
			source := pair[0].Source
			name := source.Columns[pair[0].Index].Name
			if b.moves(&parser.Ref{Level: b.host, Column: pair[0]}) && !slices.Contains(kept, name) {
				value := parser.ColumnRef(name)
				if source.Nameable() {
					value = parser.ColumnRef(source.Alias, name)
				}
				kept = append(kept, name)
				b.query.TargetList = append(b.query.TargetList, parser.Item(name, value))
			}
		}
	}
}
