package executor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
)

// Report returns where a prepared statement would run, and runs nothing of it. Parameters may be missing.
func (x *Executor) Report(st *Statement, opts Options) (*explain.Report, error) {
	e := x.newExecution(st, opts)
	e.dryRun = true
	return e.report()
}

func (e *execution) report() (*explain.Report, error) {
	if e.query == nil {
		choice := mapping.SetOf(mapping.Home)
		if utility, ok := e.st.Program.Action.(*compiler.Utility); ok {
			choice = utility.Choice
		}
		return e.reportRelay(choice)
	}
	if denial := e.query.Plan.Denial; denial != nil {
		return nil, denial
	}
	choice, err := e.relayChoice()
	if err != nil {
		return nil, err
	}
	if choice.Empty() {
		return e.reportSpread()
	}
	return e.reportRelay(choice)
}

func (e *execution) reportRelay(choice mapping.Set) (*explain.Report, error) {
	choice = e.prefer(choice, mapping.Set{})
	db := mapping.SetOf(e.choose(choice, mapping.Set{}))
	node := &explain.Node{Kind: "relay", Databases: e.databaseNames(db), SQL: strings.TrimSpace(string(e.st.Text))}
	if choice.Len() > 1 {
		node.Reason = "any of " + strings.Join(e.databaseNames(choice), ", ") + " would do"
	}
	report := &explain.Report{Plan: node, Targets: e.databaseNames(db), Tables: []explain.Table{}}
	if e.query == nil {
		return report, nil
	}
	if e.query.Script.Reworded.Covers(db) {
		template, err := e.query.Script.Relay()
		if err != nil {
			return nil, err
		}
		node.SQL = e.render(template)
	}
	for _, t := range e.query.Plan.Tables {
		report.Tables = append(report.Tables, explain.Table{Name: t.Name.String(), Targets: report.Targets, Reason: t.Reason})
	}
	return report, nil
}

func (e *execution) reportSpread() (*explain.Report, error) {
	if err := e.chooseWaves(); err != nil {
		return nil, err
	}
	spread, script := e.query.Plan.Spread, e.query.Script
	if err := e.readLimits(); err != nil {
		return nil, err
	}
	e.placeLists()
	gathers, final, err := e.resolve(spread)
	if err != nil {
		return nil, err
	}
	r := &reporter{exec: e, gathers: gathers, shown: map[*rewrite.Step]bool{}, places: map[*planner.Table]mapping.Set{}}
	report := &explain.Report{Plan: r.node(spread.Route, script.Final, final)}
	switch {
	case spread.Route.Write != nil:
		report.Plan.Kind, report.Plan.Detail = "write", writeDetail(spread.Route.Write)
	case spread.Route.Anchor != nil:
		report.Plan.Kind, report.Plan.Detail = e.mergeDetail(spread)
	default:
		report.Plan.Kind = "finish"
	}
	for i, step := range script.Steps { // a CTE that changes rows runs even if nothing reads it
		if !r.shown[step] && step.Changes() {
			report.Plan.Inputs = append(report.Plan.Inputs, r.input(i, final))
		}
	}
	var all mapping.Set
	for _, t := range e.query.Plan.Tables {
		all = all.Union(r.places[t])
		report.Tables = append(report.Tables, explain.Table{Name: t.Name.String(), Targets: e.databaseNames(r.places[t]), Reason: t.Reason})
	}
	report.Plan = r.unwrapLoneCall(report.Plan)
	report.Targets = slices.Compact(slices.Sorted(slices.Values(append(e.databaseNames(all), r.called...))))
	return report, r.exec.err
}

// A reporter shows each step under the first query that reads its rows.
type reporter struct {
	exec    *execution
	gathers []mapping.Set
	shown   map[*rewrite.Step]bool
	places  map[*planner.Table]mapping.Set
	called  []string // the partitions of PL/Proxy calls
}

func (r *reporter) node(route *planner.Route, sql *parser.Template, dbs mapping.Set) *explain.Node {
	node := &explain.Node{Databases: r.exec.databaseNames(dbs), Reason: route.Reason, SQL: r.exec.render(sql), Plans: r.plans(sql, dbs)}
	for _, t := range route.Tables {
		r.places[t] = r.places[t].Union(dbs)
	}
	for i, step := range r.exec.query.Script.Steps {
		if !r.shown[step] && slices.ContainsFunc(step.Arrays, func(a rewrite.Array) bool { return slices.Contains(sql.Params, a.Param) }) {
			node.Inputs = append(node.Inputs, r.input(i, dbs))
		}
	}
	return node
}

// input returns the node for a step whose rows go to some databases.
func (r *reporter) input(i int, to mapping.Set) *explain.Node {
	step := r.exec.query.Script.Steps[i]
	r.shown[step] = true
	node := r.node(step.Route, step.Query, r.gathers[i])
	node.Kind = "ship"
	if to == mapping.SetOf(mapping.Home) {
		node.Kind = "gather"
	}
	var params []string
	for _, a := range step.Arrays {
		params = append(params, "$"+strconv.Itoa(a.Param+1))
	}
	node.Detail = "into " + strings.Join(params, ", ")
	if step.Stage != nil {
		return r.calls(step.Stage, node)
	}
	return node
}

func writeDetail(w *planner.Write) string {
	if w.Rows != nil || w.Dealt != nil {
		return "(each gets its own rows)"
	}
	return ""
}

// plans asks each database for its own plan, if those are wanted. Gathered rows are not there yet, and count as NULL.
func (r *reporter) plans(sql *parser.Template, dbs mapping.Set) (plans []explain.Plan) {
	for db := range dbs.All() {
		if r.exec.explainPrefix == "" || r.exec.err != nil {
			break
		}
		plan := explain.Plan{Database: r.exec.session.Layout.DatabaseName(db)}
		plan.Lines, r.exec.err = r.ownPlan(sql, db)
		plans = append(plans, plan)
	}
	return plans
}

func (r *reporter) ownPlan(sql *parser.Template, db mapping.Database) (lines []string, err error) {
	conn, err := r.exec.session.Conn(db)
	if err != nil {
		return nil, err
	}
	request, err := r.exec.request(db, sql)
	if err != nil {
		return nil, err
	}
	for i := len(r.exec.st.Program.Description.Params); i < len(request.Params); i++ {
		if slices.Contains(sql.Params, i) {
			request.Params[i] = backend.Param{Value: []byte("{NULL}")}
		}
	}
	request.SQL = append([]byte(r.exec.explainPrefix), request.SQL...)
	_, rows, err := conn.Rows(&request)
	for _, row := range rows {
		lines = append(lines, string(r.exec.session.Charset().Decode(row[0])))
	}
	return lines, withoutPosition(err)
}

func (e *execution) mergeDetail(spread *planner.Spread) (kind, detail string) {
	var parts []string
	kind = "append"
	if merge := e.query.Script.Merge; merge != nil {
		var keys []string
		for i, key := range merge.Keys {
			keys = append(keys, "sort#"+strconv.Itoa(i+1)+key.Direction())
			if key.Compare == nil {
				keys[i] += " (compared at home)"
			}
		}
		kind, parts = "merge", []string{"by " + strings.Join(keys, ", ")}
	}
	if spread.Limit != nil {
		l := e.limits[spread.Limit.Index]
		if l.offset > 0 {
			parts = append(parts, "skipping "+strconv.FormatInt(l.offset, 10))
		}
		if l.count != noLimit.count {
			parts = append(parts, "keeping "+strconv.FormatInt(l.count, 10))
		}
	}
	return kind, strings.Join(parts, ", ")
}

func (e *execution) render(t *parser.Template) string { return string(t.Append(nil, e)) }

func (e *execution) databaseNames(dbs mapping.Set) []string {
	names := []string{}
	for db := range dbs.All() {
		names = append(names, e.session.Layout.DatabaseName(db))
	}
	slices.Sort(names)
	return names
}
