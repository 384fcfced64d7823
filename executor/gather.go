package executor

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// gather runs the plan's steps, wave by wave, under snapshots that agree on reads. dbs holds the databases of each step.
func (e *execution) gather(dbs []mapping.Set, reads mapping.Set) error {
	e.placeLists()
	if e.err != nil {
		return e.err
	}
	if e.st.Program.Scope.Form == compiler.Guessing && e.query.Script.Revisits {
		return e.gatherByGuess(dbs, reads)
	}
	if err := e.align(reads); err != nil {
		return err
	}
	columns, err := e.newArrays()
	if err != nil {
		return err
	}
	script := e.query.Script
	take := func(row wire.Frame, from mapping.Database) error { return e.unpack(row, from, columns) }
	for wave := range script.Waves {
		due := func(s *rewrite.Step) bool {
			_, known := e.constantArguments(s.Stage)
			return s.Wave == wave && !s.Changes() && !known
		}
		if err := e.gatherWave(due, dbs, take); err != nil {
			return err
		}
		for i, step := range script.Steps {
			var err error
			switch {
			case step.Wave != wave:
			case step.Changes():
				err = e.explainEarlyCheck(e.gatherWrite(step, dbs[i], columns))
			case step.Stage != nil:
				err = e.makeCalls(step, columns[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// gatherWave has each database run all of its steps that are due as one statement, and so under one snapshot.
func (e *execution) gatherWave(due func(*rewrite.Step) bool, dbs []mapping.Set, take func(wire.Frame, mapping.Database) error) error {
	var all mapping.Set
	templates := map[mapping.Database][]*parser.Template{}
	for i, step := range e.query.Script.Steps {
		if !due(step) {
			continue
		}
		all = all.Union(dbs[i])
		for db := range dbs[i].All() {
			templates[db] = append(templates[db], step.Packed)
			e.noteMappedCode(step, db)
		}
	}
	streams, err := e.scatter(all, 0, e.gatherConn, func(db mapping.Database) (backend.Request, error) {
		r, err := e.request(db, templates[db]...)
		r.Results = allBinary
		return r, err
	})
	if err != nil {
		return err
	}
	rows := newAppended(streams, nil)
	defer rows.stop()
	for {
		row, err := rows.Next()
		if row == nil || err != nil {
			return err
		}
		if err := take(row, rows.current.db); err != nil {
			return err
		}
	}
}

// gatherConn returns the connection on which steps that only read run in a database. They too may call functions.
func (e *execution) gatherConn(db mapping.Database) (*pool.Conn, error) {
	conn, err := e.session.Conn(db)
	if err == nil {
		err = e.noteTraces(db, conn)
	}
	return conn, err
}

// noteMappedCode tells the session of a mapped function that a step may call.
func (e *execution) noteMappedCode(step *rewrite.Step, db mapping.Database) {
	if step.MayWrite {
		e.session.OpenBlock()
		e.session.NotePossibleWrite(db)
	}
}

// unpack adds a row to its step's arrays. The row is one binary record: the step's position, and then the values.
func (e *execution) unpack(row wire.Frame, from mapping.Database, columns [][]*array) error {
	step, record := unpackStep(row)
	to := mapping.Home
	if g := e.query.Script.Steps[step].Gather; g.Deal != nil {
		var err error
		if to, err = e.deal(g, &record); err != nil {
			return err
		}
	}
	for _, a := range columns[step] {
		if oid := record.Uint32(); oid != a.element && oid < firstUnstableOID {
			return errDrift(e.session.Layout.DatabaseName(from))
		}
		if err := a.add(record.RawValue(), to, e.engine.Budget); err != nil {
			return err
		}
	}
	if err := e.countGathered(e.query.Script.Steps[step], len(row)); err != nil {
		return err
	}
	return e.session.Canceled()
}

// unpackStep returns the position of a row's step, and the rest of its record.
func unpackStep(row wire.Frame) (uint32, wire.Fields) {
	record := row.Fields()
	record.Bytes(2 + 4 + 4 + 4 + 4) // the row's count and length, the record's count, and the position's type and length
	step := record.Uint32()
	return step, record
}

// countGathered adds a step's bytes to those that the statement has gathered, and fails once they are too many.
func (e *execution) countGathered(step *rewrite.Step, size int) error {
	e.gathered += int64(size)
	if e.gathered > e.engine.MaxGathered {
		return e.errTooLarge(step)
	}
	return nil
}

func (e *execution) errTooLarge(step *rewrite.Step) error {
	var names []string
	for _, t := range step.Tables {
		names = append(names, t.Name.String())
	}
	err := sqlerr.New(pgerrcode.ProgramLimitExceeded,
		fmt.Sprintf("the statement gathers more than %s, from %s",
			humanize.IBytes(uint64(e.engine.MaxGathered)), strings.Join(names, ", ")),
		"Filter the rows, select fewer columns, or place the tables together. EXPLAIN (ROUTING) shows what is gathered.")
	err.Detail = "Why they are gathered: " + e.query.Plan.Spread.Route.Reason + "."
	return err
}
