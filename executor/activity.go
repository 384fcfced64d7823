package executor

import "github.com/pgshunt/pgshunt/compiler"

// Activity returns the rows of one of the router's views as JSON, with the details of only the roles that are observed.
type Activity func(view compiler.ActivityView, observed func(role string) bool) []byte

// Identify tells the meter which statement is about to run.
func (x *Executor) Identify(st *Statement) {
	if st.Program.Unparsed {
		x.Meter.Identify(&st.Program.Stats, nil)
	} else {
		x.Meter.Identify(&st.Program.Stats, &st.Shape)
	}
}
