package executor

import (
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// An answer above maxSharedReply holds up the other reads of its batch, so the next bulkPenalty executions run by themselves.
const maxSharedReply, bulkPenalty = 16 << 10, 1000

// relayPoint relays a point as a prepared statement, given the request for the client's own text.
func (e *execution) relayPoint(db mapping.Database, original *backend.Request) (Rows, error) {
	request := *original
	if request.Simple = false; len(request.Params) == 0 {
		e.bindLiterals(&request)
	}
	request.Plan = e.planKey(true)
	switch {
	case e.session.CanShare(db) && e.Page == 0 && e.st.Program.OnlyReads() && !e.st.ReadsClock && e.query.Backoff.Allow():
		if rows, err := e.share(db, &request); rows != nil || err != nil {
			return rows, err
		}
	// At home, DDL may change its columns, which only a statement that is not prepared survives.
	case db != mapping.Home && !e.st.ReadsClock && e.query.Point.Hot.Count(request.Plan.Epoch):
		return e.single(db, &request, len(request.Params) == len(original.Params))
	}
	original.Plan = e.planKey(false)
	return e.single(db, original, true)
}

// bindLiterals makes parameters of the literals that the point allows, but for values that a database might refuse.
func (e *execution) bindLiterals(r *backend.Request) {
	e.bound, e.types, e.params = e.bound[:0], e.types[:0], e.params[:0]
	for _, literal := range e.query.Point.Literals {
		if value, ok := e.st.Value(literal.Position); ok && e.accepted(literal, value) {
			e.bound, e.types, e.params = append(e.bound, literal.Position), append(e.types, literal.Type), append(e.params, backend.Param{Value: value})
		}
	}
	e.sql = e.st.AppendParameterized(e.sql[:0], e.bound)
	r.SQL, r.Types, r.Params = e.sql, e.types, e.params
}

func (e *execution) accepted(literal compiler.BoundLiteral, value []byte) bool {
	if literal.Family == datum.Integer {
		return true // the shape has told its width
	}
	grown, valid := literal.Family.AppendText(e.arena, value)
	e.arena = grown[:len(e.arena)]
	return valid && (literal.MaxBytes == 0 || len(value) <= literal.MaxBytes) && e.session.Unicode() && e.session.SameEncoding()
}

// share runs a read along with other sessions' reads. It returns nothing if the statement must run by itself.
func (e *execution) share(db mapping.Database, request *backend.Request) (Rows, error) {
	read := &e.shared
	read.Request = *request
	answered, err := e.session.Share(db, read)
	if read.Request = (backend.Request{}); len(read.Reply) > maxSharedReply {
		e.query.Backoff.Skip(bulkPenalty)
	}
	switch {
	case err != nil && sqlerr.From(err).Code == pgerrcode.FeatureNotSupported: // its columns have changed since it was prepared
		return nil, nil
	case !answered:
		return nil, withoutPosition(err)
	}
	s := &e.relayStream
	s.attach(e, db, nil, request, 0)
	s.endsExecution, s.reply = true, read.Reply
	if err := s.start(e.st.Program.Description, 0); err != nil {
		return nil, err
	}
	return s, nil
}

// planKey returns what a client must share with this one to use the statement that a database has prepared for it.
// It is zero for a statement that is not to stay prepared. Unless the client asked for that, it takes one whose
// plan is as good for all the values of its parameters.
func (e *execution) planKey(planHolds bool) backend.PlanKey {
	if !e.st.Named && !planHolds || e.st.ReadsClock {
		return backend.PlanKey{}
	}
	scope := &e.st.Program.Scope
	m := backend.PlanKey{Generation: scope.Generation, Private: scope.Private, Reading: e.session.Settings().Reading}
	if planHolds {
		m.Epoch = time.Now().UnixNano() / int64(compiler.EstimateLifetime)
	}
	return m
}
