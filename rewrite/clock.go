package rewrite

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// replaceClock puts a hole in place of now() and its kin.
func (r *rewriter) replaceClock() {
	calls := slices.DeleteFunc(slices.Clone(r.plan.Statement.Calls), func(call *parser.Call) bool {
		return !call.Is(catalog.Clock) || len(call.Overloads) > 1
	})
	r.Clock = len(calls) > 0
	if !r.Clock {
		return
	}
	r.plan.Statement.KeepNames(func() {
		for _, call := range calls {
			sql, f := "$1::pg_catalog.timestamptz", call.Node.GetSqlvalueFunction()
			if to := clockTypes[call.Name]; f != nil && f.Typmod >= 0 {
				sql += fmt.Sprintf("::pg_catalog.%s(%d)", to, f.Typmod)
			} else if f != nil && to != "timestamptz" {
				sql += "::pg_catalog." + to
			}
			call.Node.Node = r.expr(sql, parser.Hole{Kind: parser.ClockHole}.Node()).Node
		}
	})
}

var clockTypes = map[string]string{
	"current_date": "date", "current_time": "timetz", "current_timestamp": "timestamptz",
	"localtime": "time", "localtimestamp": "timestamp",
}
