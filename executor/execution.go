package executor

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/typemap"
	"github.com/pgshunt/pgshunt/wire"
)

// An execution is one run of a statement. It lasts until its rows are closed.
type execution struct {
	*Executor
	Options
	st *Statement
	// query is nil unless the statement is planned.
	query *compiler.Query
	// dry is true if nothing may be run but what has no effect. Parameters may then be missing.
	dry bool
	// prefix makes the statement part of EXPLAIN or DECLARE, if one database runs it. If several do, their portals are left unread.
	prefix []byte
	// portal, if set, names the portals of a cursor that WHERE CURRENT OF may refer to. They are read a row at a time.
	portal string
	// ownPlans, if set, is the EXPLAIN with which a report asks each database for its own plan.
	ownPlans string

	// These fill the templates' holes and array parameters.
	computed     [][]byte
	clock        []byte
	lastVal      []byte
	currVals     [][]byte
	sequences    []byte
	catalogFacts catalogFacts
	limits       []limit
	arrays       map[int]*array
	gathered     int64
	shares       shares
	keyArrays    map[*planner.Value]keyArray
	// dealt holds, for each gather whose rows are divided among targets, the target of each row.
	dealt map[*planner.Gather][]mapping.Database

	// observed says whose activity the session may see. It is nil unless the statement shows any.
	observed func(role string) bool

	// keys holds the values that home had to evaluate, arena the bytes of the others, and err the first failure to read one.
	keys  map[int]evaluated
	arena []byte
	err   error

	relayStream stream
	calling     calling
}

func (x *Executor) newExecution(st *Statement, opts Options) *execution {
	e := x.spare
	if x.spare = nil; e == nil {
		e = &execution{}
	}
	*e = execution{Executor: x, Options: opts, st: st, arena: e.arena[:0], relayStream: stream{tag: e.relayStream.tag, actual: e.relayStream.actual}}
	e.query, _ = st.Program.Action.(*compiler.Query)
	return e
}

func (e *execution) release() {
	e.closeArrays()
	e.calling.close()
	const keep = 4 << 10
	if e.spare = e; cap(e.sql) > keep || cap(e.arena) > keep {
		e.sql, e.spare = nil, nil
	}
	if cap(e.shared.Reply) > keep {
		e.shared.Reply = nil
	}
}

func (e *execution) run() (Rows, error) {
	if e.st.Program.Effects.ChangesLayout {
		e.session.OpenBlock()
	}
	switch action := e.st.Program.Action.(type) {
	case *compiler.Query:
		if action.Creation != nil {
			return e.define(action.Creation, e.runQuery)
		}
		return e.runQuery()
	case *compiler.Utility:
		return e.verbatim(e.choose(action.Choice, mapping.Set{}), false)
	case *compiler.Define:
		if action.Proxying != nil {
			return e.defineProxy(action)
		}
		return e.define(action.Definition, e.textAtHome)
	case *compiler.Materialize:
		return e.materialize(action.Materialization)
	case *compiler.Maintain:
		return e.maintain(action.Maintenance)
	case *compiler.Copy:
		return e.copyAtHome(action)
	case *compiler.CopyIn:
		e.Meter.Planned(stats.Copy)
		return e.copyIn(action)
	case *compiler.CopyOut:
		e.Meter.Planned(stats.Copy)
		return e.copyOut(action)
	case *compiler.Set:
		return e.set(action)
	case *compiler.ImportSnapshot:
		return e.importSnapshot(action)
	case *compiler.Discard:
		return e.discard()
	case *compiler.Deallocate:
		return e.deallocate(action)
	case *compiler.Prepare:
		return e.prepareSQL(action)
	case *compiler.Execute:
		return e.executeSQL(action)
	case *compiler.Declare:
		return e.declare(action)
	case *compiler.Fetch:
		return e.fetch(action)
	case *compiler.Close:
		return e.closeCursor(action)
	case *compiler.Explain:
		return e.explain(action)
	}
	return nil, fmt.Errorf("no way to run a %T", e.st.Program.Action)
}

// Fill gives the text for a hole.
func (e *execution) Fill(dst []byte, hole parser.Hole) []byte {
	var value []byte
	switch hole.Kind {
	case parser.LiteralHole:
		return append(dst, e.st.Source(hole.Index)...)
	case parser.LimitHole:
		return strconv.AppendInt(dst, cmp.Or(e.limits[hole.Index].share, e.limits[hole.Index].sum()), 10)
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
	case e.dry && hole.Kind == parser.ClockHole:
		return append(dst, "'now'"...)
	case e.dry && hole.Kind == parser.ComputedHole:
		return append(dst, "DEFAULT"...)
	}
	return append(dst, "NULL"...)
}

// request returns the request that runs some templates on a database, as one UNION ALL. It is valid until the next.
func (e *execution) request(db mapping.Database, templates ...*parser.Template) (backend.Request, error) {
	var used []int
	for _, t := range templates {
		if !t.Fits(e.session.Charset()) {
			return backend.Request{}, charset.ErrUntranslatable
		}
		if t.Has(parser.ClockHole) && e.clock == nil && !e.dry {
			var err error
			if e.clock, err = e.session.Clock(); err != nil {
				return backend.Request{}, err
			}
		}
		used = append(used, t.Params...)
	}
	e.shares = shares{to: db, used: used, lists: e.shares.lists}
	defer func() { e.shares.to = mapping.Home }() // a report shows whole lists
	e.sql, e.sequences = e.sql[:0], e.session.SavedSequences(db)
	for i, t := range templates {
		if i > 0 {
			e.sql = append(e.sql, " UNION ALL "...)
		}
		e.sql = t.Append(e.sql, e)
	}
	r := backend.Request{SQL: e.sql}
	if used = e.shares.used; used == nil {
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

// original returns the request that runs the client's own text on a database.
func (e *execution) original(db mapping.Database) (backend.Request, error) {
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
			oid, err = e.translateOID(db, oid, false)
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
