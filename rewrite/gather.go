package rewrite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A column is a column of gathered rows.
type column struct {
	name string
	catalog.Type
	// asText keeps it text among the gathered rows, so that GROUP BY can list it whatever its type.
	asText bool
	// joined is true if it is compared under its own name, and so must keep its type, and has an equality.
	joined bool
}

// travelsAsText reports whether the column's values cannot, or should not, be sent in binary.
func (c column) travelsAsText() bool { return c.asText || !c.Binary }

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
	for _, cte := range g.Taken {
		cte.Remove()
	}
}

// narrow adds the conditions that the planner has derived.
func (r *rewriter) narrow(g *planner.Gather) {
	for _, n := range g.Narrowings {
		condition := n.Condition
		if n.From != nil {
			array, carried := r.carriers[n.Key]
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
		clause.Ctes, clause.Recursive = append(clause.Ctes, cte.Node), clause.Recursive || cte.Recursive
	}
	return clause
}

// selectAll returns SELECT * FROM (query).
func selectAll(query *pg.Node) *pg.SelectStmt {
	return &pg.SelectStmt{
		TargetList: []*pg.Node{parser.Item("", parser.Star())},
		FromClause: []*pg.Node{parser.Subselect(query, &pg.Alias{Aliasname: "s"})},
	}
}

// gatherLevel replaces a whole subquery by one over its rows.
func (r *rewriter) gatherLevel(g *planner.Gather, alias string) {
	q := g.Level
	upper := &pg.SelectStmt{}
	r.typeConstants(g)
	if g.Anchor != nil {
		upper.LimitCount, upper.LimitOffset, upper.LimitOption = q.Select.LimitCount, q.Select.LimitOffset, q.Select.LimitOption
		r.addSortKeys(q.Select, g.Order, g.Limit)
	}
	if q.SubLink.GetSubLinkType() == pg.SubLinkType_EXISTS_SUBLINK && q.Select.LimitCount == nil && q.Select.LimitOffset == nil {
		q.Select.LimitCount, q.Select.LimitOption = parser.Number(1), pg.LimitOption_LIMIT_OPTION_COUNT
	}
	columns := make([]column, len(q.Outputs)+len(g.Order))
	for i := range columns {
		columns[i].name = "c" + strconv.Itoa(i+1)
		ref := parser.ColumnRef(alias, columns[i].name)
		if i < len(q.Outputs) {
			upper.TargetList = append(upper.TargetList, parser.Item(q.Outputs[i].Name, ref))
		} else {
			upper.SortClause = append(upper.SortClause, sortBy(ref, g.Order[i-len(q.Outputs)]))
		}
	}
	query := q.Node
	if g.CTEs != nil {
		outer := selectAll(query)
		outer.WithClause = with(g)
		query = parser.Select(outer)
	}
	r.step(g, r.trimBranch(g, query), columns)
	upper.FromClause = []*pg.Node{r.standIn(g, columns, alias)}
	proto.Reset(q.Select)
	proto.Merge(q.Select, parser.Select(upper).GetSelectStmt())
}

// gatherItems replaces some items of FROM by one that holds their rows.
func (r *rewriter) gatherItems(g *planner.Gather, alias string) {
	lower := &pg.SelectStmt{WhereClause: parser.And(g.Filters), LockingClause: locksOn(g.Items), WithClause: with(g)}
	for _, item := range g.Items {
		lower.FromClause = append(lower.FromClause, item.Node)
	}
	carried := g.Columns
	var aggregates []splitAggregate
	if g.Grouping != nil {
		carried, aggregates = r.group(g, lower)
	}
	columns := make([]column, len(carried))
	for i, c := range carried {
		columns[i] = column{name: c.Name, asText: c.Dependent, joined: c.Joined}
		lower.TargetList = append(lower.TargetList, parser.Item("", c.Expr))
	}
	r.addSortKeys(lower, g.Order, g.Limit)
	for i, key := range g.Order {
		position := parser.Number(len(carried) + i + 1)
		if lower.SortClause = append(lower.SortClause, sortBy(position, key)); i < g.DistinctOn {
			lower.DistinctClause = append(lower.DistinctClause, position)
		}
	}
	r.step(g, parser.Select(lower), columns)

	for _, condition := range g.Spent {
		condition.Node = r.expr("true").Node
	}
	if g.KeepsNames {
		alias = g.Items[0].Alias
	}
	for i, c := range carried {
		r.replaceUses(g, c, columns[i], alias)
		r.carriers[c] = r.Steps[len(r.Steps)-1].Arrays[i]
	}
	for _, use := range g.WholeRows {
		row, err := parser.TypedRow(alias, g.Items[0].Table.Name.Schema, g.Items[0].Table.Name.Object)
		r.fail(err)
		r.plan.Statement.KeepNames(func() { use.Node.Node = row.GetNode() })
	}
	for _, aggregate := range aggregates {
		r.combine(aggregate, columns)
	}
	r.replaceItems(g, r.standIn(g, columns, alias))
}

func (r *rewriter) replaceItems(g *planner.Gather, standIn *pg.Node) {
	s := g.Level.Select
	if s != nil {
		s.LockingClause = slices.DeleteFunc(s.LockingClause, func(clause *pg.Node) bool {
			return slices.ContainsFunc(locksOn(g.Items), func(gone *pg.Node) bool { return gone.GetLockingClause() == clause.GetLockingClause() })
		})
	}
	if !g.KeepsNames {
		g.Level.SpellOutputs()
	}
	if g.Cluster == nil {
		g.Items[0].Node.Node = standIn.Node
		return
	}
	r.from[g.Cluster] = append(r.from[g.Cluster], standIn)
	s.FromClause, s.WhereClause = slices.Clone(r.from[g.Cluster]), parser.And(g.Cluster.Conditions)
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
	r.Steps = append(r.Steps, &Step{Gather: g, Query: parser.NewTemplate(sql)})
	r.Steps[len(r.Steps)-1].Packed = parser.NewTemplate(r.pack(columns, from) + from)
}

// pack gives the latest step its arrays, and returns its packed query up to FROM. It fills in the columns'
// types from a FROM item that has the same. A key to deal the rows by comes before the columns.
func (r *rewriter) pack(columns []column, from string) string {
	step, n := r.Steps[len(r.Steps)-1], len(columns)
	g := step.Gather
	_, names := numbered("", n)
	fields := []string{strconv.Itoa(len(r.Steps) - 1)}
	if g.Deal != nil && g.Deal.TypeName != "" {
		fields = append(fields, names[g.Deal.Output]+"::"+g.Deal.TypeName)
	}
	for i, t := range r.types(from, names) {
		c := &columns[i]
		c.Type, c.asText = t, c.asText && datum.Order(t.Base) == nil && (!c.joined || t.Base == pgtype.JSONOID)
		if c.Pseudo || c.NotNull && !g.KeepsNames && g.Casts == nil && g.Level.Select != nil { // an outer join may give NULL, which the cast back would refuse
			r.fail(sqlerr.Unsupported(fmt.Sprintf("values of type %s cannot be gathered from the targets", c.Name), "Cast them to another type."))
		}
		step.Arrays = append(step.Arrays, r.array(*c))
		fields = append(fields, travelling(*c, names[i]))
	}
	if n == 0 { // the rows still count
		step.Arrays, fields = []Array{r.array(column{Type: boolean})}, append(fields, "true")
	}
	return "SELECT pg_catalog.record_send(ROW(" + strings.Join(fields, ", ") + ")) FROM "
}

// numbered returns a query as a FROM item, and the names that it gives its first n columns.
func numbered(sql string, n int) (from string, names []string) {
	for i := range n {
		names = append(names, "c"+strconv.Itoa(i+1))
	}
	if from = "(" + sql + ") s"; n > 0 {
		from += " (" + strings.Join(names, ", ") + ")"
	}
	return from, names
}

var boolean = catalog.Type{Name: "boolean", Base: pgtype.BoolOID, Array: pgtype.BoolArrayOID, Binary: true}

// travelling returns the SQL that sends a column's value, given the SQL of that value.
func travelling(c column, value string) string {
	if c.travelsAsText() {
		return "shunt.exact_text(" + value + ")"
	}
	return value
}

// arrayTypes returns the type in which the column's values travel, and that of its array.
func (c column) arrayTypes() (element, array uint32) {
	if c.travelsAsText() {
		return pgtype.TextOID, pgtype.TextArrayOID
	}
	return c.Base, c.Array
}

// array adds a parameter for a column's values.
func (r *rewriter) array(c column) Array {
	element, array := c.arrayTypes()
	r.Params = append(r.Params, array)
	return Array{Param: len(r.Params) - 1, Element: element, needs: c.Needs}
}
