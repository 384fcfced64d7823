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
	// maxSharedReply bounds an answer that is not to hold up the other reads of its batch.
	maxSharedReply = 16 << 10
	// bulkPenalty is how many executions run by themselves after a larger one.
	bulkPenalty = 1000
)

// relayPoint relays a point, given the request for the client's own text. Where that pays, it becomes a prepared
// statement with parameters for its literals, and a read goes in a batch with those of other sessions.
func (e *execution) relayPoint(db mapping.Database, original *backend.Request) (Rows, error) {
	switch key := e.planKey(true); {
	case e.st.ReadsClock:
	case e.session.CanShare(db) && e.Page == 0 && e.st.Program.OnlyReads() && e.query.Backoff.Allow():
		request := e.parameterized(original, key)
		if rows, err := e.readInBatch(db, &request); rows != nil || err != nil {
			return rows, err
		}
	// At home, DDL may change its columns, which only a statement that is not prepared survives.
	case db != mapping.Home && e.query.Point.Hot.Count(key.Epoch):
		request := e.parameterized(original, key)
		return e.runOn(db, &request, len(request.Params) == len(original.Params))
	}
	original.Plan = e.planKey(false)
	return e.runOn(db, original, true)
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

// bindLiterals makes parameters of the literals that the point allows, but for values that a database might refuse.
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
	return valid && (literal.MaxBytes == 0 || len(value) <= literal.MaxBytes) && e.session.Unicode() && e.session.SameEncoding()
}

// readInBatch runs a read along with other sessions' reads. It returns nothing if the statement must run by itself.
func (e *execution) readInBatch(db mapping.Database, request *backend.Request) (Rows, error) {
	read := &e.shared
	read.Request = *request
	answered, err := e.session.Share(db, read)
	read.Request = backend.Request{}
	if len(read.Reply) > maxSharedReply {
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
