package executor

import (
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/wire"
)

// computeAtHome evaluates the values that a write must not leave to its targets:
// those that choose a target, and those that all copies must agree on.
func (e *execution) computeAtHome() error {
	if e.query.Script.Computed == nil || e.dryRun {
		return nil
	}
	if e.st.Program.Effects.MayWrite {
		e.session.OpenBlock()
	}
	if err := e.session.TakeSnapshots(); err != nil {
		return err
	}
	_, rows, err := e.askHome(e.query.Script.Computed, nil, statementEffects)
	for _, row := range rows {
		e.computed = append(e.computed, row[0])
	}
	return err
}

// queryEffects says whether a query that home runs for a statement may do what the statement's code does.
type queryEffects uint8

const (
	noEffects queryEffects = iota
	statementEffects
)

// askHome runs a query at home, in the transaction.
func (e *execution) askHome(query *parser.Template, results wire.Formats, does queryEffects) ([]wire.Column, [][][]byte, error) {
	s := e.session
	request, err := e.request(mapping.Home, query)
	if err != nil {
		return nil, nil, err
	}
	conn, err := s.Conn(mapping.Home)
	if err != nil {
		return nil, nil, err
	}
	if effects := &e.st.Program.Effects; does == statementEffects {
		if effects.MayWrite {
			s.NotePossibleWrite(mapping.Home)
		}
		if err := e.noteTraces(mapping.Home, conn); err != nil {
			return nil, nil, err
		}
	}
	request.Results = results
	columns, rows, err := conn.Rows(&request)
	return columns, rows, withoutPosition(err)
}
