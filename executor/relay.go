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
	request, verbatim, err := e.relayRequest(db)
	if err != nil {
		return nil, err
	}
	if verbatim && e.query.Point != nil && e.prefix == nil {
		return e.relayPoint(db, &request)
	}
	if verbatim {
		request.Plan = e.planKey(false)
	}
	request.Simple = request.Simple || e.query.Copies
	return e.runOn(db, &request, verbatim)
}

// relayRequest returns the request for the whole statement: the client's own text, if that means the same there.
func (e *execution) relayRequest(db mapping.Database) (r backend.Request, verbatim bool, err error) {
	script := e.query.Script
	if !script.Reworded.Has(db) && (!script.Clock || e.session.OwnsClock(db)) {
		r, err = e.originalRequest(db)
		return r, true, err
	}
	template, err := script.Relay()
	if err != nil {
		return r, false, err
	}
	r, err = e.request(db, template)
	r.Results, r.Simple = e.Results, e.Simple && r.Params == nil
	return r, false, err
}

// verbatim runs the client's text on one database.
func (e *execution) verbatim(db mapping.Database, simple bool) (Rows, error) {
	request, err := e.originalRequest(db)
	if err != nil {
		return nil, err
	}
	request.Simple = request.Simple || simple
	return e.runOn(db, &request, true)
}

// runOn runs the statement itself on one database. It is verbatim if the request has the client's own text.
func (e *execution) runOn(db mapping.Database, request *backend.Request, verbatim bool) (Rows, error) {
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
	s.verbatim, s.endsExecution = verbatim, true
	s.attach(e, db, conn, request, e.Page)
	if e.session.Aligning() {
		r := *request // a copy, so that a relay's own stays off the heap
		err = e.send(mapping.SetOf(db), e.prefix != nil, func(mapping.Database) (backend.Request, error) { return r, nil })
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
