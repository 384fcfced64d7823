package compiler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var atHome = mapping.SetOf(mapping.Home)

var (
	changesSession = Effects{Effects: planner.Effects{ChangesSession: true}}
	notifies       = Effects{Effects: planner.Effects{Traces: catalog.Traces{Signs: catalog.Notifies}}}
)

// utility compiles a statement that has no query to plan.
func (c *compilation) utility(tree *pg.Node) (*Program, error) {
	switch n := tree.Node.(type) {
	case *pg.Node_TransactionStmt:
		return transaction(n.TransactionStmt)
	case *pg.Node_VariableSetStmt:
		return c.set(n.VariableSetStmt), nil
	case *pg.Node_ConstraintsSetStmt:
		return setConstraints(n.ConstraintsSetStmt), nil
	case *pg.Node_VariableShowStmt:
		return &Program{Action: &Utility{Choice: atHome, Rows: true}}, nil
	case *pg.Node_NotifyStmt:
		return &Program{Action: &Utility{Choice: atHome}, Effects: notifies}, nil
	case *pg.Node_CheckPointStmt:
		return &Program{Action: &Utility{Choice: atHome}}, nil
	case *pg.Node_ListenStmt, *pg.Node_UnlistenStmt, *pg.Node_LoadStmt:
		return &Program{Action: &Utility{Choice: atHome}, Effects: changesSession}, nil
	case *pg.Node_DiscardStmt:
		return discard(n.DiscardStmt), nil
	case *pg.Node_DeallocateStmt:
		return &Program{Action: &Deallocate{n.DeallocateStmt.Name}, Effects: changesSession}, nil
	case *pg.Node_DeclareCursorStmt:
		return c.declare(n.DeclareCursorStmt)
	case *pg.Node_FetchStmt:
		s := n.FetchStmt
		fetch := &Fetch{Name: s.Portalname, Direction: s.Direction, Count: s.HowMany, Moves: s.Ismove}
		return &Program{Action: fetch, pins: c.pinAll()}, nil
	case *pg.Node_ClosePortalStmt:
		return &Program{Action: &Close{n.ClosePortalStmt.Portalname}}, nil
	case *pg.Node_ExplainStmt:
		return c.explain(n.ExplainStmt)
	case *pg.Node_PrepareStmt:
		return &Program{Action: &Prepare{n.PrepareStmt.Name}, Effects: changesSession}, nil
	case *pg.Node_ExecuteStmt:
		return c.execute(tree)
	case *pg.Node_DoStmt:
		if err := checkBody(n.DoStmt); err != nil {
			return nil, err
		}
		return c.doBlock(), nil
	case *pg.Node_TruncateStmt, *pg.Node_LockStmt, *pg.Node_VacuumStmt, *pg.Node_ReindexStmt, *pg.Node_ClusterStmt:
		return c.maintenance(tree), nil
	}
	return c.definition(tree), nil
}

// checkBody holds a block of PL/pgSQL to the limits on statements, before any time goes into reading it.
func checkBody(block *pg.DoStmt) error {
	options := map[string]string{"language": "plpgsql"}
	for _, n := range block.Args {
		options[n.GetDefElem().GetDefname()] = n.GetDefElem().GetArg().GetString_().GetSval()
	}
	if options["language"] != "plpgsql" {
		return nil
	}
	const standardStrings = true
	return new(parser.Shape).Scan([]byte(options["as"]), standardStrings)
}

// opaque returns the program for a statement that home runs, and that may do anything there.
func (c *compilation) opaque() *Program {
	effects := planner.Effects{MayWrite: true, ChangesSession: true, Sequences: true, Traces: catalog.TracesOf(string(c.Shape.Text))}
	return &Program{Action: &Utility{Choice: atHome, Rows: true}, Effects: Effects{Effects: effects}, pins: c.pinAll()}
}

// ImportSnapshot is SET TRANSACTION SNAPSHOT.
type ImportSnapshot struct{ Identifier string }

func (*ImportSnapshot) action() {}

func (c *compilation) set(s *pg.VariableSetStmt) *Program {
	name := strings.ToLower(s.Name)
	if name == "transaction snapshot" && len(s.Args) > 0 {
		return &Program{Action: &ImportSnapshot{parser.StringConstant(s.Args[0])}, pins: c.pinAll()}
	}
	if name == "transaction" ||
		slices.Contains([]string{"transaction_isolation", "transaction_read_only", "transaction_deferrable"}, name) {
		t := &Transaction{Verb: SetTransaction, Tag: "SET", Isolation: isolation(s.Args)}
		if s.Kind == pg.VariableSetKind_VAR_RESET {
			t.Tag = "RESET"
		}
		if name == "transaction_isolation" && len(s.Args) > 0 {
			t.Isolation = strings.ToLower(parser.StringConstant(s.Args[0]))
		}
		return &Program{Action: t, pins: c.pinAll()}
	}
	set := &Set{Name: name, Local: s.IsLocal}
	switch s.Kind {
	case pg.VariableSetKind_VAR_SET_VALUE:
		set.Assigns = true
	case pg.VariableSetKind_VAR_RESET, pg.VariableSetKind_VAR_RESET_ALL, pg.VariableSetKind_VAR_SET_DEFAULT:
		set.Resets = true
	}
	p := &Program{Action: set, Effects: changesSession}
	p.Effects.Traces.Sets = []string{name}
	if name == "seed" {
		p.Effects.Traces.Signs = catalog.Seeds
	}
	return p
}

func discard(s *pg.DiscardStmt) *Program {
	p := &Program{Action: &Utility{Choice: atHome}, Effects: changesSession}
	if s.Target == pg.DiscardMode_DISCARD_ALL || s.Target == pg.DiscardMode_DISCARD_SEQUENCES {
		p.Effects.Traces.Signs = catalog.DiscardsSequences
	}
	if s.Target == pg.DiscardMode_DISCARD_ALL {
		p.Action = &Discard{}
		p.Effects.Standalone = true
	}
	return p
}

func (c *compilation) explain(s *pg.ExplainStmt) (*Program, error) {
	e := &Explain{Format: "text", Costs: true}
	var others []string
	for _, n := range s.Options {
		option := n.GetDefElem()
		value := strings.ToLower(option.Arg.GetString_().GetSval())
		on := value != "false" && value != "off" && (option.Arg.GetInteger() == nil || option.Arg.GetInteger().Ival != 0)
		switch option.Defname {
		case "routing":
			e.Routing = on
		case "analyze":
			e.Analyze = on
		case "format":
			e.Format = value
		case "verbose":
			e.Verbose = on
		case "costs":
			e.Costs = on
		}
		if !slices.Contains([]string{"routing", "analyze", "format"}, option.Defname) {
			others = append(others, option.Defname)
		}
	}
	switch {
	case !e.Routing && queryIn(s.Query) == nil:
		return c.opaque(), nil
	case e.Routing && others != nil:
		return nil, sqlerr.New(pgerrcode.SyntaxError, fmt.Sprintf("EXPLAIN option %q cannot be used with ROUTING", others[0]),
			"ROUTING takes only ANALYZE and FORMAT.")
	case e.Routing && !slices.Contains([]string{"text", "json", "dot"}, e.Format):
		return nil, sqlerr.New(pgerrcode.InvalidParameterValue, fmt.Sprintf("EXPLAIN (ROUTING) has no format %q", e.Format),
			"Use TEXT, JSON or DOT.")
	}
	return &Program{Action: e, pins: c.pinAll()}, nil
}

func (c *compilation) declare(s *pg.DeclareCursorStmt) (*Program, error) {
	description, err := c.Home.Describe(c.Shape.Text, c.Types) // home checks the options
	const binary, scroll, noScroll, hold = 0x1, 0x2, 0x4, 0x20 // PostgreSQL's CURSOR_OPT flags
	has := func(flag int32) bool { return s.Options&flag != 0 }
	declare := &Declare{Name: s.Portalname, Scroll: has(scroll), NoScroll: has(noScroll), Hold: has(hold), Binary: has(binary)}
	return &Program{Action: declare, Description: &description}, err
}
