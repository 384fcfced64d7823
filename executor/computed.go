package executor

import (
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/wire"
)

// computeAtHome has home evaluate what a write must not leave to its targets: values that choose a target, or that all copies must agree on.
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
	_, rows, err := e.askHome(e.query.Script.Computed, nil, true)
	for _, row := range rows {
		e.computed = append(e.computed, row[0])
	}
	return err
}

// askHome runs a query in the transaction. If it has effects, they are the statement's.
func (e *execution) askHome(query *parser.Template, results wire.Formats, hasEffects bool) ([]wire.Column, [][][]byte, error) {
	s := e.session
	request, err := e.request(mapping.Home, query)
	if err != nil {
		return nil, nil, err
	}
	conn, err := s.Conn(mapping.Home)
	if err != nil {
		return nil, nil, err
	}
	if effects := &e.st.Program.Effects; hasEffects {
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
