package compiler

import (
	"testing"
	"time"
	"unique"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/parser"
)

func newCompiler(t *testing.T) *Compiler {
	c, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func shapeOf(t *testing.T, sql string) *parser.Shape {
	const standardStrings = true
	shape := &parser.Shape{}
	if err := shape.Scan([]byte(sql), standardStrings); err != nil {
		t.Fatal(err)
	}
	return shape
}

func TestWhichStatementsShareAProgram(t *testing.T) {
	const sql = "SELECT a, b FROM t WHERE id = 7 ORDER BY 1"
	c, scope := newCompiler(t), Scope{Generation: 5}
	program := &Program{Scope: scope, pins: []pin{{position: 1, source: "1"}}}
	c.keep(shapeOf(t, sql), nil, program)
	for _, test := range []struct {
		name, sql string
		types     []uint32
		scope     Scope
		shares    bool
	}{
		{name: "the same", sql: sql, scope: scope, shares: true},
		{name: "another literal", sql: "SELECT a, b FROM t WHERE id = 8 ORDER BY 1", scope: scope, shares: true},
		{name: "another pinned literal", sql: "SELECT a, b FROM t WHERE id = 7 ORDER BY 2", scope: scope},
		{name: "another table", sql: "SELECT a, b FROM u WHERE id = 7 ORDER BY 1", scope: scope},
		{name: "declared types", sql: sql, types: []uint32{pgtype.Int4OID}, scope: scope},
		{name: "a newer layout", sql: sql, scope: Scope{Generation: 6}},
		{name: "other settings", sql: sql, scope: Scope{Generation: 5, Settings: unique.Make("search_path=s")}},
		{name: "private definitions", sql: sql, scope: Scope{Generation: 5, Private: 1}},
		{name: "another form", sql: sql, scope: Scope{Generation: 5, Form: Complete}},
	} {
		if shares := c.Cached(shapeOf(t, test.sql), test.types, test.scope) == program; shares != test.shares {
			t.Errorf("%s: shares is %t", test.name, shares)
		}
	}
}

func TestAShapeKeepsAProgramForEachPinnedLiteral(t *testing.T) {
	c, programs := newCompiler(t), map[string]*Program{}
	for _, column := range []string{"1", "2"} {
		programs[column] = &Program{pins: []pin{{position: 0, source: column}}}
		c.keep(shapeOf(t, "SELECT a, b FROM t ORDER BY "+column), nil, programs[column])
	}
	for column, want := range programs {
		if c.Cached(shapeOf(t, "SELECT a, b FROM t ORDER BY "+column), nil, Scope{}) != want {
			t.Errorf("ORDER BY %s lost its program", column)
		}
	}
}

func TestAnExpiredProgramServesOnlyAsOutdated(t *testing.T) {
	c, shape := newCompiler(t), shapeOf(t, "SELECT a FROM t")
	program := &Program{Scope: Scope{Generation: 5}, expires: time.Now().Add(-time.Second)}
	c.keep(shape, nil, program)
	if c.Cached(shape, nil, program.Scope) != nil {
		t.Error("it is still valid")
	}
	for definedAt, want := range map[uint64]*Program{4: program, 5: program, 6: nil} {
		if got := c.Outdated(shape, nil, Scope{Generation: 7}, definedAt); got != want {
			t.Errorf("with definitions of generation %d: served is %t", definedAt, got != nil)
		}
	}
}
