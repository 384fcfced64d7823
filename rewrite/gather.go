package rewrite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// gather adds a gather's step, and puts its rows in the place of what it gathers.
func (r *rewriter) gather(g *planner.Gather) {
	alias := "gathered_" + strconv.Itoa(len(r.Steps)+1)
	r.narrow(g)
	switch {
	case g.Items != nil:
		r.gatherItems(g, alias)
	case g.Level.Select != nil:
		r.gatherLevel(g, alias)
	default:
		r.gatherWrite(g, alias)
	}
	for _, cte := range g.MovedCTEs {
		cte.Remove()
	}
}

// narrow adds the conditions that the planner has derived.
func (r *rewriter) narrow(g *planner.Gather) {
	for _, n := range g.Narrowings {
		condition := n.Condition
		if n.From != nil {
			array, carried := r.arrays[n.Key]
			if !carried {
				array = r.Steps[slices.IndexFunc(r.Steps, func(s *Step) bool { return s.Gather == n.From })].Arrays[n.Output]
			}
			condition = r.expr("$1 = ANY ($2)", n.Column, parser.Hole{Kind: parser.ParamHole, Index: array.Param}.Node())
		}
		if s := n.Level.Select; g.Items == nil || n.Level != g.Level {
			s.WhereClause = parser.And(append(parser.Conjuncts(s.WhereClause), condition))
		} else {
			g.Filters = append(g.Filters, condition)
		}
	}
}

// with returns the WITH clause of the CTEs that a gather takes along, or nil.
func with(g *planner.Gather) *pg.WithClause {
	if g.CTEs == nil {
		return nil
	}
	clause := &pg.WithClause{}
	for _, cte := range g.CTEs {
		clause.Ctes = append(clause.Ctes, cte.Node)
		clause.Recursive = clause.Recursive || cte.Recursive
	}
	return clause
}

// selectAll returns SELECT * FROM (query).
func selectAll(query *pg.Node) *pg.SelectStmt {
	return parser.SelectAll(parser.Subselect(query, &pg.Alias{Aliasname: "s"}))
}

// gatherLevel replaces a whole subquery by one over its rows.
func (r *rewriter) gatherLevel(g *planner.Gather, alias string) {
	q := g.Level
	rest := &pg.SelectStmt{}
	r.typeConstants(g)
	if g.Anchor != nil {
		rest.LimitCount, rest.LimitOffset, rest.LimitOption = q.Select.LimitCount, q.Select.LimitOffset, q.Select.LimitOption
		r.addSortKeys(q.Select, g.Order, g.Limit)
	}
	if q.InExists() && q.Select.LimitCount == nil && q.Select.LimitOffset == nil {
		q.Select.LimitCount, q.Select.LimitOption = parser.Number(1), pg.LimitOption_LIMIT_OPTION_COUNT
	}
	columns := make([]column, len(q.Outputs)+len(g.Order))
	for i := range columns {
		columns[i].name = parser.NumberedName(i)
		ref := parser.ColumnRef(alias, columns[i].name)
		if i < len(q.Outputs) {
			rest.TargetList = append(rest.TargetList, parser.Item(q.Outputs[i].Name, ref))
		} else {
			rest.SortClause = append(rest.SortClause, sortBy(ref, g.Order[i-len(q.Outputs)]))
		}
	}
	query := q.Node
	if g.CTEs != nil {
		outer := selectAll(query)
		outer.WithClause = with(g)
		query = parser.Select(outer)
	}
	r.step(g, r.trimBranch(g, query), columns)
	rest.FromClause = []*pg.Node{r.standIn(g, columns, alias)}
	proto.Reset(q.Select)
	proto.Merge(q.Select, parser.Select(rest).GetSelectStmt())
}

// gatherItems replaces some items of FROM by one that holds their rows.
func (r *rewriter) gatherItems(g *planner.Gather, alias string) {
	pushed := &pg.SelectStmt{WhereClause: parser.And(g.Filters), LockingClause: locksOn(g.Items), WithClause: with(g)}
	for _, item := range g.Items {
		pushed.FromClause = append(pushed.FromClause, item.Node)
	}
	carried := g.Columns
	var aggregates []splitAggregate
	if g.Grouping != nil {
		carried, aggregates = r.group(g, pushed)
	}
	columns := make([]column, len(carried))
	for i, c := range carried {
		columns[i] = column{name: c.Name, asText: c.Dependent, joined: c.Joined}
		pushed.TargetList = append(pushed.TargetList, parser.Item("", c.Expr))
	}
	r.addSortKeys(pushed, g.Order, g.Limit)
	for i, key := range g.Order {
		position := parser.Number(len(carried) + i + 1)
		pushed.SortClause = append(pushed.SortClause, sortBy(position, key))
		if i < g.DistinctOn {
			pushed.DistinctClause = append(pushed.DistinctClause, position)
		}
	}
	r.step(g, parser.Select(pushed), columns)

	for _, condition := range g.PushedFilters {
		condition.Node = r.expr("true").Node
	}
	if g.KeepsNames {
		alias = g.Items[0].Alias
	}
	for i, c := range carried {
		r.replaceUses(g, c, columns[i], alias)
		r.arrays[c] = r.lastStep().Arrays[i]
	}
	for _, use := range g.WholeRows {
		row, err := parser.TypedRow(alias, quote.Ident(g.Items[0].Table.Name.Schema, g.Items[0].Table.Name.Object))
		r.fail(err)
		r.plan.Statement.KeepNames(func() { use.Node.Node = row.GetNode() })
	}
	for _, aggregate := range aggregates {
		r.combine(aggregate, columns)
	}
	r.replaceItems(g, r.standIn(g, columns, alias))
}

// replaceItems puts a stand-in in the place of a gather's items of FROM.
func (r *rewriter) replaceItems(g *planner.Gather, standIn *pg.Node) {
	s := g.Level.Select
	if s != nil {
		dropLocks(s, g.Items)
	}
	if !g.KeepsNames {
		g.Level.SpellOutputs()
	}
	if g.Cluster == nil {
		g.Items[0].Node.Node = standIn.Node
		return
	}
	r.standIns[g.Cluster] = append(r.standIns[g.Cluster], standIn)
	s.FromClause, s.WhereClause = slices.Clone(r.standIns[g.Cluster]), parser.And(g.Cluster.Conditions)
	for _, item := range g.Cluster.Items {
		s.FromClause = append(s.FromClause, item.Node)
	}
}

// replaceUses points the expressions that a carried column stands in for at that column.
func (r *rewriter) replaceUses(g *planner.Gather, carried *planner.Carried, c column, alias string) {
	if carried.Dependent {
		ref := parser.ColumnRef(alias, c.name)
		if g.KeepsNames && !g.Items[0].Nameable() {
			ref = &pg.Node{Node: carried.Uses[len(carried.Uses)-1].Node.Node}
		}
		g.Level.Select.GroupClause = append(g.Level.Select.GroupClause, ref)
	}
	if g.KeepsNames && carried.Extra && g.Level.Select != nil {
		r.spellOutputs(g.Level) // or * would show it
	}
	for _, use := range carried.Uses {
		ref := parser.ColumnRef(c.name) // no other column has such a name
		if g.KeepsNames && !carried.Extra {
			parts := use.Node.GetColumnRef().Fields
			ref = pg.MakeColumnRefNode(parts[max(0, len(parts)-2):], 0) // it is in no schema now
		}
		if c.asText {
			ref = r.expr("$1::"+c.Name, ref)
		}
		if use.Expands {
			ref = r.expr("($1).*", ref)
		}
		if use.Level.Select != nil && use.Level.Listed() && (!g.KeepsNames || carried.Extra || c.asText) {
			use.Level.SpellOutputs()
		}
		use.Node.Node = ref.Node
	}
}

func (r *rewriter) spellOutputs(q *parser.Query) {
	if q.Listed() {
		q.SpellOutputs()
	} else if slices.ContainsFunc(q.Select.TargetList, func(item *pg.Node) bool { return parser.IsStar(item.GetResTarget().Val) }) {
		r.fail(sqlerr.Unsupported("the router cannot tell which columns * stands for here", "List the columns by name."))
	}
}

// step adds the step that gathers the first columns of a query. It fills in their types.
func (r *rewriter) step(g *planner.Gather, query *pg.Node, columns []column) {
	sql := r.deparseFor(g.Route, query)
	from, _ := numbered(sql, len(columns))
	step := &Step{Gather: g, Query: parser.NewTemplate(sql)}
	r.Steps = append(r.Steps, step)
	step.Packed = parser.NewTemplate(r.pack(columns, from) + from)
}

// pack gives the latest step its arrays, and returns its packed query up to FROM. It fills in the columns'
// types from a FROM item that has the same. A key to deal the rows by comes before the columns.
func (r *rewriter) pack(columns []column, from string) string {
	step, n := r.lastStep(), len(columns)
	g := step.Gather
	names := numberedNames(n)
	fields := []string{strconv.Itoa(len(r.Steps) - 1)}
	if g.Deal != nil && g.Deal.TypeName != "" {
		fields = append(fields, names[g.Deal.Output]+"::"+g.Deal.TypeName)
	}
	for i, t := range r.types(from, names) {
		c := &columns[i]
		c.Type = t
		groupable := datum.Order(t.Base) != nil || c.joined && t.Base != pgtype.JSONOID
		c.asText = c.asText && !groupable
		// An outer join may give NULL for a NOT NULL domain, which the cast back would refuse.
		mayBePadded := !g.KeepsNames && g.Casts == nil && g.Level.Select != nil
		if c.Pseudo || c.NotNull && mayBePadded {
			r.fail(sqlerr.Unsupported(fmt.Sprintf("values of type %s cannot be gathered from the targets", c.Name),
				"Cast them to another type."))
		}
		step.Arrays = append(step.Arrays, r.array(*c))
		fields = append(fields, sentAs(*c, names[i]))
	}
	if n == 0 { // the rows still count
		step.Arrays, fields = []Array{r.array(column{Type: boolean})}, append(fields, "true")
	}
	return "SELECT pg_catalog.record_send(ROW(" + strings.Join(fields, ", ") + ")) FROM "
}

// numbered returns a query as a FROM item, and the names that it gives its first n columns.
func numbered(sql string, n int) (from string, names []string) {
	from, names = "("+sql+") s", numberedNames(n)
	if n > 0 {
		from += " (" + strings.Join(names, ", ") + ")"
	}
	return from, names
}

func numberedNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = parser.NumberedName(i)
	}
	return names
}
