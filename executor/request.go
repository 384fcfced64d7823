package executor

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/typemap"
	"github.com/pgshunt/pgshunt/wire"
)

// request returns the request that runs some templates on a database, as one UNION ALL. It is valid until the next.
func (e *execution) request(db mapping.Database, templates ...*parser.Template) (backend.Request, error) {
	var used []int
	for _, t := range templates {
		if !t.Fits(e.session.Charset()) {
			return backend.Request{}, charset.ErrUntranslatable
		}
		if t.Has(parser.ClockHole) && e.clock == nil && !e.dryRun {
			var err error
			if e.clock, err = e.session.Clock(); err != nil {
				return backend.Request{}, err
			}
		}
		used = append(used, t.Params...)
	}
	e.keyLists = keyListState{to: db, used: used, lists: e.keyLists.lists}
	defer func() { e.keyLists.to = mapping.Home }() // a report shows whole lists
	e.sequences = e.session.SavedSequences(db)
	e.sql = e.sql[:0]
	for i, t := range templates {
		if i > 0 {
			e.sql = append(e.sql, " UNION ALL "...)
		}
		e.sql = t.Append(e.sql, e)
	}
	r := backend.Request{SQL: e.sql}
	if used = e.keyLists.used; used == nil {
		return r, nil
	}
	wanted := make([]bool, slices.Max(used)+1)
	for _, i := range used {
		wanted[i] = true
	}
	if err := e.bind(&r, db, e.query.Script.Params[:len(wanted)], wanted); err != nil {
		return r, err
	}
	e.shareArrays()
	return r, nil
}

// originalRequest returns the request that runs the client's own text on a database.
func (e *execution) originalRequest(db mapping.Database) (backend.Request, error) {
	r := backend.Request{SQL: e.st.Text, Simple: e.Simple, Results: e.Results, Types: e.st.Declared, Params: e.Params}
	if d := e.st.Program.Description; d != nil && !e.Simple {
		return r, e.bind(&r, db, d.Params, nil)
	}
	return r, nil
}

// bind gives a request its parameters, with the OIDs that their types have in a database.
// Those that are not wanted are NULL, of a type that any database has. A nil list wants all.
func (e *execution) bind(r *backend.Request, db mapping.Database, types []uint32, wanted []bool) error {
	e.types, e.params = e.types[:0], e.params[:0]
	for i, oid := range types {
		var param backend.Param
		var err error
		switch array := e.arrays[i]; {
		case wanted != nil && !wanted[i]:
			oid = pgtype.TextOID
		case array != nil:
			param, err = array.param(e.Executor, db)
		case i < len(e.Params):
			param, err = e.translateParam(db, oid, e.Params[i])
		}
		if err == nil {
			oid, err = e.localOID(db, oid)
		}
		if err != nil {
			return err
		}
		e.types, e.params = append(e.types, oid), append(e.params, param)
	}
	r.Types, r.Params = e.types, e.params
	return nil
}

func (e *execution) translateParam(db mapping.Database, oid uint32, param backend.Param) (backend.Param, error) {
	if db == mapping.Home || param.Format == wire.Text || param.Value == nil || typemap.Portable(oid) {
		return param, nil
	}
	param.Value = bytes.Clone(param.Value)
	return param, e.withTypes(db, func(maps *typeMaps) error { return maps.toTarget.Translate(oid, param.Value) })
}

// Fill gives the text for a hole.
func (e *execution) Fill(dst []byte, hole parser.Hole) []byte {
	var value []byte
	switch hole.Kind {
	case parser.LiteralHole:
		return append(dst, e.st.Source(hole.Index)...)
	case parser.LimitHole:
		return strconv.AppendInt(dst, cmp.Or(e.limits[hole.Index].perTarget, e.limits[hole.Index].sum()), 10)
	case parser.ShareHole:
		return e.appendShare(dst, hole.Index)
	case parser.ClockHole:
		value = e.clock
	case parser.LastValHole:
		value = e.lastVal
	case parser.CurrValHole:
		if e.currVals != nil {
			value = e.currVals[hole.Index]
		}
	case parser.SequencesHole:
		value = e.sequences
	case parser.MeasuresHole:
		value = e.catalogFacts.measures
	case parser.SnapshotsHole:
		value = e.catalogFacts.snapshots
	case parser.ActivityHole:
		value = e.listActivity(compiler.ActivityView(hole.Index))
	case parser.QueryTextHole:
		if value = e.opened.Message; value == nil {
			value = e.opened.Text
		}
	case parser.CursorsHole:
		value = e.listCursors()
	case parser.StatementsHole:
		value = e.listStatements()
	default:
		if e.computed != nil {
			value = e.session.Charset().Decode(e.computed[hole.Index])
		}
	}
	switch {
	case value != nil:
		return append(dst, quote.Literal(string(value))...)
	case e.dryRun && hole.Kind == parser.ClockHole:
		return append(dst, "'now'"...)
	case e.dryRun && hole.Kind == parser.ComputedHole:
		return append(dst, "DEFAULT"...)
	}
	return append(dst, "NULL"...)
}

// planKey returns the key under which a database keeps the statement prepared. It is zero unless the client has named it.
func (e *execution) planKey() backend.PlanKey {
	if !e.st.Named || e.st.ReadsClock {
		return backend.PlanKey{}
	}
	return e.scopeKey()
}

// automaticPlanKey is planKey for a statement that the router chooses to prepare, since one plan suits all its values.
func (e *execution) automaticPlanKey() backend.PlanKey {
	if e.st.ReadsClock {
		return backend.PlanKey{}
	}
	key := e.scopeKey()
	key.Epoch = time.Now().UnixNano() / int64(compiler.EstimateLifetime)
	return key
}

// scopeKey returns what another client must have in common with this one to use the same prepared statement.
func (e *execution) scopeKey() backend.PlanKey {
	scope := &e.st.Program.Scope
	return backend.PlanKey{Generation: scope.Generation, Private: scope.Private, Reading: e.session.Settings().Reading}
}
