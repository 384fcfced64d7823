package compiler

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/pgshunt/pgshunt/parser"
)

// CorrectIn reports whether p gives the right answer in a scope, although it may no longer be the best plan.
// The caller gives the generation since which nothing has changed but which targets are up.
func (p *Program) CorrectIn(scope Scope, since uint64) bool {
	scope.Generation = p.Scope.Generation
	return p.Scope == scope && p.Scope.Generation >= since
}

// fits reports whether a statement has the literals that p depends on.
func (p *Program) fits(shape *parser.Shape) bool {
	return !slices.ContainsFunc(p.pins, func(pin pin) bool { return string(shape.Source(pin.position)) != pin.source })
}

// EstimateLifetime is how long the sizes of tables, and the plans that rest on them, are trusted.
const EstimateLifetime = 10 * time.Second

// ValidIn reports whether p is still the program for its text in a scope.
func (p *Program) ValidIn(scope Scope) bool {
	return p.Scope == scope && (p.expires.IsZero() || time.Now().Before(p.expires))
}

// A pin is a literal that must stay as it is for a program to hold.
type pin struct {
	position int
	source   string
}

var textSeed = maphash.MakeSeed()

// LiteralsChecked reports whether home is known to accept the literals of a statement that has p as its program.
// It has seen those that p was compiled from, and only a string can fail to fit its type.
func (p *Program) LiteralsChecked(shape *parser.Shape) bool {
	return !slices.ContainsFunc(shape.Literals, func(l parser.Literal) bool { return l.Kind == parser.String }) ||
		p.text == maphash.Bytes(textSeed, shape.Text)
}

func (c *compilation) pin(positions []int) (pins []pin) {
	slices.Sort(positions)
	for _, i := range slices.Compact(positions) {
		pins = append(pins, pin{i, string(c.Shape.Source(i))})
	}
	return pins
}

func (c *compilation) pinAll() []pin {
	positions := make([]int, len(c.Shape.Literals))
	for i := range positions {
		positions[i] = i
	}
	return c.pin(positions)
}
