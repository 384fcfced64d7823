package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/stats"
)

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
			for _, share := range e.arrays[step.Arrays[0].Param].parts {
				rows += int64(share.length)
			}
		}
	}
	slices.Sort(tables)
	if e.query.Script.Steps != nil {
		e.Meter.Gathered(rows, e.gathered, slices.Compact(tables))
	}
}
