package executor

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
)

// resolveClockStrings does for strings in the text what resolveClockParams does for parameters.
// The execution goes on with the new text's plan.
func (e *execution) resolveClockStrings() (err error) {
	if len(e.query.ClockTypes) == 0 || e.dryRun || e.relayedToClockKeeper() {
		return nil
	}
	type typedString struct {
		oid   uint32
		value string
	}
	var settled []parser.ClockString
	var sources []string
	read, charset := map[typedString][]byte{}, e.session.Charset()
	for _, s := range e.st.ClockStrings() {
		oid, isTime := e.query.ClockTypes[s.Ordinal]
		if !isTime {
			continue
		}
		key := typedString{oid, string(s.Value)}
		if read[key] == nil {
			value, _ := charset.Encode(s.Value) // it came from the client
			if read[key], err = e.readTime(oid, backend.Param{Value: value}); err != nil {
				return err
			}
		}
		settled, sources = append(settled, s), append(sources, quote.Literal(string(charset.Decode(read[key]))))
	}
	return e.continueWith(e.st.WithStrings(settled, sources))
}

// relayedToClockKeeper reports whether the statement is sure to run whole in the database whose clock is the transaction's.
func (e *execution) relayedToClockKeeper() bool {
	plan := e.query.Plan
	if plan.Spread != nil || plan.Deferred || plan.Refusal != nil || plan.Computed != nil {
		return false
	}
	return e.session.Enlisted().Empty() || plan.Whole.Len() == 1 && e.session.OwnsClock(plan.Whole.Nth(0))
}
