package executor

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// traffic is what each database has sent for the statement being analysed.
type traffic map[mapping.Database]*explain.Traffic

func (t traffic) of(db mapping.Database) *explain.Traffic {
	if t[db] == nil {
		t[db] = &explain.Traffic{}
	}
	return t[db]
}

func (x *Executor) prepareExplained(st *Statement) error {
	offset := st.Explained()
	if st.explained == nil {
		inner := &Statement{Declared: st.Declared}
		if err := x.Scan(inner, st.Text[offset:]); err != nil {
			return err
		}
		st.explained = inner
	}
	return Shifted(x.prepare(st.explained), st.Text[:offset])
}

// Shifted makes an error's position count from the start of before, which precedes the text that it is in.
func Shifted(err error, before []byte) error {
	if err == nil || sqlerr.From(err).Position == 0 {
		return err
	}
	shifted := *sqlerr.From(err)
	shifted.Position += int32(len(bytes.Runes(before)))
	return &shifted
}

func explainColumns(format string) []wire.Column {
	column := wire.Column{Name: "QUERY PLAN", Type: pgtype.TextOID, Size: 0xffff, Modifier: 0xffffffff}
	switch format {
	case "json":
		column.Type = pgtype.JSONOID
	case "xml":
		column.Type = pgtype.XMLOID
	}
	return []wire.Column{column}
}

func (x *Executor) describeExplain(st *Statement, action *compiler.Explain) (wire.Description, error) {
	d, err := x.Describe(st.explained)
	d.Columns = explainColumns(action.Format)
	return d, err
}

func (e *execution) explain(action *compiler.Explain) (Rows, error) {
	inner := e.newExecution(e.st.explained, Options{Params: e.Params})
	inner.dry = true
	if !action.Routing {
		return e.explainOwn(inner)
	}
	report, err := inner.report()
	if err == nil && action.Analyze {
		report.Traffic, err = e.analyze()
	}
	if err != nil {
		return nil, err
	}
	lines := []string{report.Format(action.Format)}
	if action.Format == "text" {
		lines = strings.Split(lines[0], "\n")
	}
	e.release()
	return &listed{columns: explainColumns(action.Format), values: lines}, nil
}

// explainOwn has the database that would run a statement explain it.
func (e *execution) explainOwn(inner *execution) (Rows, error) {
	choice, err := inner.relayChoice()
	if err != nil {
		return nil, err
	}
	if choice.Empty() || inner.query.Script.Computed != nil {
		return nil, sqlerr.Unsupported("this statement runs on several databases", "Use EXPLAIN (ROUTING).")
	}
	db := e.choose(choice, mapping.Set{})
	request, _, err := inner.relayRequest(db)
	if err != nil {
		return nil, err
	}
	request.SQL = slices.Concat(e.st.Text[:e.st.Explained()], request.SQL)
	request.Simple, request.Results = e.Simple, e.Results
	conn, err := inner.connFor(db)
	if err != nil {
		return nil, err
	}
	e.relayed.owns = true
	if err := e.relayed.send(e, db, conn, &request, e.Page); err != nil {
		return nil, err
	}
	return &e.relayed, e.relayed.start(nil, 0)
}

// analyze runs the explained statement, drops its rows, and returns what each database sent.
func (e *execution) analyze() ([]explain.Traffic, error) {
	x, counted := e.Executor, traffic{}
	x.traffic = &counted
	defer func() { x.traffic = nil }()
	rows, err := x.newExecution(e.st.explained, Options{Params: e.Params}).run()
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for {
		row, err := rows.Next()
		if err != nil {
			return nil, err
		}
		if row == nil {
			break
		}
	}
	var all []explain.Traffic
	for _, db := range slices.Sorted(maps.Keys(counted)) {
		counted[db].Database = x.session.Layout.DatabaseName(db)
		all = append(all, *counted[db])
	}
	return all, nil
}

// Report returns where a prepared statement would run, and runs nothing of it. Parameters may be missing.
func (x *Executor) Report(st *Statement, opts Options) (*explain.Report, error) {
	e := x.newExecution(st, opts)
	e.dry = true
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
	node := &explain.Node{Kind: "relay", Databases: e.names(db), SQL: strings.TrimSpace(string(e.st.Text))}
	if choice.Len() > 1 {
		node.Reason = "any of " + strings.Join(e.names(choice), ", ") + " would do"
	}
	report := &explain.Report{Plan: node, Targets: e.names(db), Tables: []explain.Table{}}
	if e.query == nil {
		return report, nil
	}
	if e.query.Script.Reworded && db != mapping.SetOf(mapping.Home) {
		template, err := e.query.Script.Relay()
		if err != nil {
			return nil, err
		}
		node.SQL = e.text(template)
	}
	for _, t := range e.query.Plan.Tables {
		report.Tables = append(report.Tables, explain.Table{Name: t.Name.String(), Targets: report.Targets, Reason: t.Reason})
	}
	return report, nil
}

func (e *execution) reportSpread() (*explain.Report, error) {
	spread, script := e.query.Plan.Spread, e.query.Script
	if err := e.readLimits(); err != nil {
		return nil, err
	}
	gathers, final, err := e.resolve(spread)
	if err != nil {
		return nil, err
	}
	root := &explain.Node{Kind: "finish", Databases: e.names(final), Reason: spread.Route.Reason, SQL: e.text(script.Final)}
	if spread.Route.Anchor != nil {
		root.Kind, root.Detail = e.mergeDetail(spread)
	}
	places := map[*planner.Table]mapping.Set{}
	for _, t := range spread.Route.Tables {
		places[t] = final
	}
	for i, step := range script.Steps {
		var params []string
		for _, a := range step.Arrays {
			params = append(params, "$"+strconv.Itoa(a.Param+1))
		}
		root.Inputs = append(root.Inputs, &explain.Node{
			Kind: "gather", Databases: e.names(gathers[i]), Detail: "into " + strings.Join(params, ", "), Reason: step.Reason, SQL: e.text(step.Query),
		})
		for _, t := range step.Tables {
			places[t] = places[t].Union(gathers[i])
		}
	}
	report := &explain.Report{Plan: root}
	var all mapping.Set
	for _, t := range e.query.Plan.Tables {
		all = all.Union(places[t])
		report.Tables = append(report.Tables, explain.Table{Name: t.Name.String(), Targets: e.names(places[t]), Reason: t.Reason})
	}
	report.Targets = e.names(all)
	return report, nil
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

func (e *execution) text(t *parser.Template) string { return string(t.Append(nil, e)) }

func (e *execution) names(dbs mapping.Set) []string {
	names := []string{}
	for db := range dbs.All() {
		names = append(names, e.session.Layout.DatabaseName(db))
	}
	slices.Sort(names)
	return names
}

// listed is rows of one textual column that the router made itself. Text and binary formats are alike for them.
type listed struct {
	columns []wire.Column
	values  []string
}

func (l *listed) Columns() []wire.Column { return l.columns }
func (l *listed) Tag() []byte            { return []byte("EXPLAIN") }
func (l *listed) Close()                 {}

func (l *listed) Next() (wire.Frame, error) {
	if len(l.values) == 0 {
		return nil, nil
	}
	row := pgproto3.DataRow{Values: [][]byte{[]byte(l.values[0])}}
	l.values = l.values[1:]
	return row.Encode(nil)
}
