package executor

import (
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxSharedReply is the largest reply that does not hold up the other reads of its batch.
	maxSharedReply = 16 << 10
	// bulkPenalty is how many executions stay out of batches after a larger reply.
	bulkPenalty = 1000
)

// relayPoint relays a point, given the request for the client's own text. Where that pays, it becomes a prepared
// statement with parameters for its literals, and a read goes in a batch with those of other sessions.
func (e *execution) relayPoint(db mapping.Database, original *backend.Request) (Rows, error) {
	switch key := e.automaticPlanKey(); {
	case e.st.ReadsClock:
	case e.session.CanShare(db) && e.Page == 0 && e.st.Program.OnlyReads() && e.query.Backoff.Allow():
		request := e.parameterized(original, key)
		if rows, handled, err := e.readInBatch(db, &request); handled {
			return rows, err
		}
	// Not at home: DDL that is run directly there may change the columns, and a prepared statement would then fail.
	case db != mapping.Home && e.query.Point.Hot.Count(key.Epoch):
		request := e.parameterized(original, key)
		if len(request.Params) == len(original.Params) { // no literal became a parameter
			return e.runOn(db, &request, clientText)
		}
		return e.runOn(db, &request, routerText)
	}
	original.Plan = e.planKey()
	return e.runOn(db, original, clientText)
}

// parameterized returns a point's request as one that stays prepared.
func (e *execution) parameterized(original *backend.Request, key backend.PlanKey) backend.Request {
	request := *original
	request.Simple, request.Plan = false, key
	if len(request.Params) == 0 {
		e.bindLiterals(&request)
	}
	return request
}

// bindLiterals turns the point's literals into parameters. One that a database might refuse stays, so that its error does too.
func (e *execution) bindLiterals(r *backend.Request) {
	e.bound, e.types, e.params = e.bound[:0], e.types[:0], e.params[:0]
	for _, literal := range e.query.Point.Literals {
		if value, ok := e.st.Value(literal.Position); ok && e.accepted(literal, value) {
			e.bound = append(e.bound, literal.Position)
			e.types = append(e.types, literal.Type)
			e.params = append(e.params, backend.Param{Value: value})
		}
	}
	e.sql = e.st.AppendParameterized(e.sql[:0], e.bound)
	r.SQL, r.Types, r.Params = e.sql, e.types, e.params
}

// accepted reports whether a database is sure to take a value as a parameter.
func (e *execution) accepted(literal compiler.BoundLiteral, value []byte) bool {
	if literal.Family == datum.Integer {
		return true // the shape has told its width
	}
	grown, valid := literal.Family.AppendText(e.arena, value)
	e.arena = grown[:len(e.arena)]
	fitsColumn := literal.MaxBytes == 0 || len(value) <= literal.MaxBytes
	return valid && fitsColumn && e.session.Unicode() && e.session.SameEncoding()
}

// readInBatch runs a read along with other sessions' reads. If handled is false, the statement must run by itself.
func (e *execution) readInBatch(db mapping.Database, request *backend.Request) (rows Rows, handled bool, err error) {
	read := &e.shared
	read.Request = *request
	answered, err := e.session.Share(db, read)
	read.Request = backend.Request{}
	if len(read.Reply) > maxSharedReply {
		e.query.Backoff.Skip(bulkPenalty)
	}
	switch {
	case err != nil && sqlerr.From(err).Code == pgerrcode.FeatureNotSupported: // its columns have changed since it was prepared
		return nil, false, nil
	case !answered:
		return nil, err != nil, withoutPosition(err)
	}
	s := &e.relayStream
	s.attach(e, db, nil, request, 0)
	s.reply = read.Reply
	s.endsExecution = true
	if err := s.start(e.st.Program.Description, 0); err != nil {
		return nil, true, err
	}
	return s, true, nil
}
