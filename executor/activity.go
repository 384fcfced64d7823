package executor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/stats"
)

// Activity returns the rows of one of the router's views as JSON, with the details of only the roles that are observed.
type Activity func(view compiler.ActivityView, observed func(role string) bool) []byte

// readObserved asks home whose activity the session may see, if the statement shows any. The rest is left out
// by the router and not by the query, since the role can read that query's text.
func (e *execution) readObserved() error {
	if !e.query.ShowsActivity {
		return nil
	}
	return e.session.Consult(func(conn *pool.Conn) error {
		var roles map[string]bool
		answer, err := conn.Call("SELECT shunt.observed_roles()")
		if err == nil {
			err = json.Unmarshal(answer, &roles)
		}
		if err == nil {
			e.observed = func(role string) bool { return roles == nil || roles[role] }
		}
		return err
	})
}

// listActivity gives no rows to a statement that is only explained.
func (e *execution) listActivity(view compiler.ActivityView) []byte {
	if e.observed == nil {
		return []byte("[]")
	}
	document := e.engine.Activity(view, e.observed)
	if !e.session.Unicode() {
		return escapeNonASCII(document)
	}
	return document
}

// escapeNonASCII makes JSON read the same in any client encoding.
func escapeNonASCII(document []byte) (escaped []byte) {
	for _, unit := range utf16.Encode(bytes.Runes(document)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// Identify tells the meter which statement is about to run.
func (x *Executor) Identify(st *Statement) {
	if st.Program.Unparsed {
		x.Meter.Identify(&st.Program.Stats, nil)
	} else {
		x.Meter.Identify(&st.Program.Stats, &st.Shape)
	}
}

func (e *execution) spreadKind(spread *planner.Spread) stats.Plan {
	switch {
	case len(spread.Gathers) > 0:
		return stats.Gather
	case spread.Route.Write != nil:
		return stats.Write
	case e.query.Script.Merge != nil:
		return stats.Merge
	}
	return stats.Append
}

// meterGathered tells the meter what the steps have gathered, even if they failed.
func (e *execution) meterGathered() {
	var (
		rows   int64
		tables []string
	)
	for _, step := range e.query.Script.Steps {
		for _, t := range step.Tables {
			tables = append(tables, t.Name.String())
		}
		if len(step.Arrays) > 0 && e.arrays != nil {
			for _, share := range e.arrays[step.Arrays[0].Param].shares {
				rows += int64(share.length)
			}
		}
	}
	if slices.Sort(tables); e.query.Script.Steps != nil {
		e.Meter.Gathered(rows, e.gathered, slices.Compact(tables))
	}
}
