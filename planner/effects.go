package planner

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// Effects is what running a statement may do besides giving rows.
type Effects struct {
	// Writes is true if it changes a table, and MayWrite if it runs code that might.
	Writes, MayWrite bool
	// RunsCode is true if it runs a user's code that may do anything to the session.
	RunsCode bool
	// ChangesSession is true if it may leave a setting, a lock or a temporary table behind. Traces says what it appears to.
	ChangesSession bool
	Traces         catalog.Traces
	// Sequences is true if it may set or read what currval and lastval give, and CurrVal and LastVal if it calls those.
	Sequences, CurrVal, LastVal bool
	SequenceChanges             []SequenceChange
	// SequenceParams holds the positions of the parameters that name sequences.
	SequenceParams []int
	// Fetched holds the calls of currval whose values are read from their targets before the statement runs.
	Fetched []FetchedCall
	// ChangesLayout is true if it calls one of the router's procedures.
	ChangesLayout bool
}

// A SequenceChange is a call that draws from a sequence, or else sets it.
type SequenceChange struct {
	Owner mapping.Set
	// Name lacks the schema. It is empty if the call computes it.
	Name  string
	Draws bool
}

// A FetchedCall is a call of currval, and the target that has its sequence.
type FetchedCall struct {
	*parser.Call
	Owner mapping.Database
}

// effects returns what running the statement may do besides giving rows.
func (an *analysis) effects() Effects {
	e := Effects{Fetched: an.fetched}
	for _, t := range an.allTables {
		e.addTable(t)
	}
	for _, call := range an.Statement.Calls {
		e.addCall(call, an.Layout)
	}
	e.ChangesSession = e.ChangesSession || e.RunsCode
	e.Sequences = e.Sequences || e.LastVal || e.RunsCode
	return e
}

func (e *Effects) addTable(t *Table) {
	switch table := t.Source.Table; {
	case t.Source.IsTarget():
		e.Writes = true
		e.RunsCode = e.RunsCode || table.RunsCode || table.Code != "" || table.View != nil
		e.ChangesSession = e.ChangesSession || t.Name == mapping.Name{Schema: "pg_catalog", Object: "pg_settings"}
		e.addCode(table.Code)
	case table.View != nil:
		e.RunsCode = e.RunsCode || table.View.RunsCode
		e.addCode(table.Code)
	}
}

func (e *Effects) addCall(call *parser.Call, layout *mapping.Snapshot) {
	if call.Is(catalog.Sequence) {
		e.addSequence(call, layout)
	}
	for _, o := range call.Overloads {
		e.MayWrite = e.MayWrite || o.Writes()
		e.ChangesSession = e.ChangesSession || o.ChangesSession()
		e.ChangesLayout = e.ChangesLayout || o.Name.Schema == "shunt" && o.Kind == "p"
		if o.BuiltIn() {
			e.addBuiltIn(o.Name.Object, call.Node.GetFuncCall().GetArgs())
		} else {
			e.RunsCode = e.RunsCode || o.ChangesSession()
			e.addCode(o.Source)
		}
	}
}

func (e *Effects) addCode(code string) {
	traces := catalog.TracesOf(code)
	e.RunsCode = e.RunsCode || traces.Has(catalog.SetsSettings|catalog.Holds|catalog.Seeds)
	e.Traces.Add(traces)
}

func (e *Effects) addSequence(call *parser.Call, layout *mapping.Snapshot) {
	e.Sequences = true
	if args := call.Node.GetFuncCall().GetArgs(); len(args) > 0 {
		e.SequenceParams = append(e.SequenceParams, namingParams(args[0])...)
	}
	if call.Name == "currval()" {
		return
	}
	change := SequenceChange{Owner: atHome, Draws: call.Name != "setval()"}
	if call.Sequence != nil {
		change.Name = call.Sequence.Name.Object
		if placed := Placed(layout, call.Sequence.Name); placed != nil {
			change.Owner = placed.Copies
		}
	}
	e.SequenceChanges = append(e.SequenceChanges, change)
}

func (e *Effects) addBuiltIn(name string, args []*pg.Node) {
	switch t := &e.Traces; {
	case name == "currval":
		e.CurrVal = true
	case name == "lastval":
		e.LastVal = true
	case name == "current_setting":
		t.Signs |= catalog.ReadsSettings
	case name == "setval":
		t.Signs |= catalog.SetsSequences
	case name == "setseed":
		t.Signs |= catalog.Seeds
	case name == "pg_notify":
		t.Signs |= catalog.Notifies
	case name == "set_config" && len(args) == 3:
		t.Signs |= catalog.SetsSettings
		if setting := parser.StringConstant(args[0]); setting != "" {
			t.Sets = append(t.Sets, strings.ToLower(setting))
		} else if !isParameter(args[0]) { // each execution sees a parameter's value
			t.Signs |= catalog.Unnamed(args[2].GetAConst().GetBoolval().GetBoolval())
		}
	}
}

// namingParams returns the parameters in a sequence's name such as $1::regclass or pg_get_serial_sequence($1, $2).
func namingParams(name *pg.Node) (positions []int) {
	parser.WalkNodes(name, func(n *pg.Node) bool {
		if hole, ok := parser.HoleOf(n); ok && hole.Kind == parser.ParamHole {
			positions = append(positions, hole.Index)
		}
		if call := n.GetFuncCall(); call != nil {
			_, function := parser.SplitName(call.Funcname)
			return function == "pg_get_serial_sequence"
		}
		return n.GetTypeCast() != nil
	})
	return positions
}

func isParameter(n *pg.Node) bool {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	return n.GetParamRef() != nil
}
