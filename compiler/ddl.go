package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/ddl"
)

// Define runs DDL at home, and has the targets follow.
type Define struct {
	*ddl.Definition
	// Proxying is set if it needs PL/Proxy.
	Proxying *ddl.Proxying
}

// Maintain runs a statement on the storage of tables wherever their rows are.
type Maintain struct{ *ddl.Maintenance }

// Materialize creates or refreshes a materialized view, whose rows are at home.
type Materialize struct{ *ddl.Materialization }

func (*Materialize) action() {}
func (*Define) action()      {}
func (*Maintain) action()    {}

func (c *compilation) definition(tree *pg.Node) *Program {
	d := ddl.ReadDefinition(tree)
	action := &Define{Definition: d, Proxying: ddl.ReadProxying(tree)}
	p := &Program{Action: action, Effects: changesSession, Exclusion: ddl.ReadExclusion(tree), pins: c.pinAll()}
	p.Effects.Defines, p.Effects.Writes = true, true
	p.Effects.Temporary, p.Effects.Standalone = d.Temporary, d.Standalone
	if m := ddl.ReadMaterialization(tree); m != nil {
		p.Action = &Materialize{m}
	}
	return p
}

func (c *compilation) maintenance(tree *pg.Node) *Program {
	m := ddl.ReadMaintenance(tree)
	p := &Program{Action: &Maintain{m}, Exclusion: ddl.ReadExclusion(tree), pins: c.pinAll()}
	p.Effects.Standalone = m.Standalone
	p.Effects.Writes, p.Effects.ChangesSession = m.Truncates, m.Truncates // a trigger may do anything
	return p
}

// doBlock compiles DO.
func (c *compilation) doBlock() *Program {
	p := c.opaque()
	p.Action = &Utility{Choice: atHome} // it gives no rows
	p.Effects.Defines = true
	p.Effects.Traces.Add(c.reachedTraces())
	if d := ddl.ReadBlock(c.Shape.Text); d != nil {
		p.Action = &Define{Definition: d}
		p.Effects.Writes = true
	}
	return p
}
