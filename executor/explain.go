package executor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// traffic is what each database has sent for the statement being analysed.
type traffic map[string]*explain.Traffic

func (t traffic) of(db string) *explain.Traffic {
	if t[db] == nil {
		t[db] = &explain.Traffic{Database: db}
	}
	return t[db]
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

func (e *execution) explain(action *compiler.Explain) (Rows, error) {
	inner := e.newExecution(e.st.inner, Options{Simple: e.Simple, Params: e.Params})
	inner.dryRun = true
	if !action.Routing {
		inner.explainPrefix = fmt.Sprintf("EXPLAIN (VERBOSE %t, COSTS %t) ", action.Verbose, action.Costs)
	}
	report, err := inner.report()
	switch {
	case err != nil:
		return nil, err
	case !action.Routing && report.Plan.Kind == "relay":
		return e.explainRelay(action)
	case action.Format == "xml" || action.Format == "yaml":
		return nil, sqlerr.Unsupported("a plan that spans databases has no format "+action.Format, "Use TEXT or JSON.")
	case action.Analyze:
		if report.Traffic, err = e.analyze(); err != nil {
			return nil, err
		}
	}
	return e.reportRows(report, action.Format), nil
}

// explainRelay has the one database that would run a statement explain it, with the client's own options.
// A target's plan in text is shown under a routing node. Home's plan, and any other format, pass unchanged.
func (e *execution) explainRelay(action *compiler.Explain) (Rows, error) {
	inner := e.newExecution(e.st.inner, e.Options)
	inner.prefix = e.st.Text[:e.st.Inner()]
	inner.dryRun = !action.Analyze
	rows, err := inner.run()
	if err != nil || action.Format != "text" || inner.relayStream.db == mapping.Home {
		return rows, err
	}
	defer rows.Close()
	report, err := inner.reportRelay(mapping.SetOf(inner.relayStream.db))
	if err != nil {
		return nil, err
	}
	own := explain.Plan{Database: report.Targets[0]}
	for {
		row, err := rows.Next()
		if row == nil || err != nil {
			report.Plan.Plans = []explain.Plan{own}
			return e.reportRows(report, action.Format), err
		}
		own.Lines = append(own.Lines, string(e.session.Charset().Decode(row.Values(nil)[0])))
	}
}

func (x *Executor) reportRows(report *explain.Report, format string) Rows {
	values := []string{x.session.Charset().Lossy(report.Format(format))}
	if format == "text" {
		values = strings.Split(values[0], "\n")
	}
	return &textRows{explainColumns(format), values}
}

// analyze runs the explained statement, drops its rows, and returns what each database sent.
func (e *execution) analyze() ([]explain.Traffic, error) {
	x, counted := e.Executor, traffic{}
	x.traffic = &counted
	defer func() { x.traffic = nil }()
	rows, err := x.newExecution(e.st.inner, Options{Params: e.Params}).run()
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if err := drain(rows); err != nil {
		return nil, err
	}
	var all []explain.Traffic
	for _, db := range slices.Sorted(maps.Keys(counted)) {
		all = append(all, *counted[db])
	}
	return all, nil
}

// textRows is rows of one textual column that the router made itself. Text and binary formats are alike for them.
type textRows struct {
	columns []wire.Column
	values  []string
}

func (l *textRows) Columns() []wire.Column { return l.columns }
func (l *textRows) Tag() []byte            { return []byte("EXPLAIN") }
func (l *textRows) Close()                 {}

func (l *textRows) Next() (wire.Frame, error) {
	if len(l.values) == 0 {
		return nil, nil
	}
	row := wire.AppendRow(nil, []byte(l.values[0]))
	l.values = l.values[1:]
	return row, nil
}
