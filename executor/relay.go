package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/stats"
)

// relay has one database run the whole statement.
func (e *execution) relay(db mapping.Database) (Rows, error) {
	e.Meter.Planned(stats.Relay)
	request, origin, err := e.relayRequest(db)
	if err != nil {
		return nil, err
	}
	if origin == clientText && e.query.Point != nil && e.prefix == nil {
		return e.relayPoint(db, &request)
	}
	if origin == clientText {
		request.Plan = e.planKey()
	}
	request.Simple = request.Simple || e.query.Copies
	return e.runOn(db, &request, origin)
}

// relayRequest returns the request for the whole statement: the client's own text, if that means the same there.
func (e *execution) relayRequest(db mapping.Database) (r backend.Request, origin textOrigin, err error) {
	script := e.query.Script
	if !script.Reworded.Has(db) && (!script.Clock || e.session.OwnsClock(db)) {
		r, err = e.originalRequest(db)
		return r, clientText, err
	}
	template, err := script.Relay()
	if err != nil {
		return r, routerText, err
	}
	r, err = e.request(db, template)
	r.Results, r.Simple = e.Results, e.Simple && r.Params == nil
	return r, routerText, err
}

// relayText runs the client's text on one database.
func (e *execution) relayText(db mapping.Database) (Rows, error) {
	request, err := e.originalRequest(db)
	if err != nil {
		return nil, err
	}
	return e.runOn(db, &request, clientText)
}

func (e *execution) textAtHome() (Rows, error) { return e.relayText(mapping.Home) }

// relayCopy is relayText for COPY. Only as a simple query does that end with exactly one ReadyForQuery.
func (e *execution) relayCopy(db mapping.Database) (Rows, error) {
	request, err := e.originalRequest(db)
	if err != nil {
		return nil, err
	}
	request.Simple = true
	return e.runOn(db, &request, clientText)
}

// A textOrigin says who wrote a request's SQL. The position of an error means something to the client only in its own text.
type textOrigin uint8

const (
	routerText textOrigin = iota
	clientText
)

// runOn runs the statement itself, rather than one of its gathers, on one database.
func (e *execution) runOn(db mapping.Database, request *backend.Request, origin textOrigin) (Rows, error) {
	if !e.session.Aligning() && e.usesTables(db) {
		if err := e.align(mapping.SetOf(db)); err != nil {
			return nil, err
		}
	}
	conn, err := e.connFor(db)
	if err != nil {
		return nil, err
	}
	want := e.st.Program.Description
	if e.prefix != nil {
		request.SQL, request.Plan = slices.Concat(e.prefix, request.SQL), backend.PlanKey{}
		want = nil
	}
	s := &e.relayStream
	s.verbatim = origin == clientText
	s.endsExecution = true
	s.attach(e, db, conn, request, e.Page)
	if e.session.Aligning() {
		r := *request // the closure escapes, and a copy keeps other relays' requests off the heap
		step := e.newStep(mapping.SetOf(db), func(mapping.Database) (backend.Request, error) { return r, nil })
		step.Utility = step.Utility || e.prefix != nil // it is inside EXPLAIN or DECLARE
		err = e.session.Send(step)
	} else {
		err = conn.Send(request)
	}
	if err != nil {
		return nil, err
	}
	if err := s.start(want, 0); err != nil {
		return nil, err
	}
	return s, nil
}
