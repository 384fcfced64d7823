package compiler

import (
	"bytes"
	"slices"

	"github.com/pgshunt/pgshunt/parser"
)

// Outdated returns a program that is right for a shape although it may no longer be the best, or nil. It is for
// when home cannot help to make another. Since a generation, nothing must have changed but which targets are up.
func (c *Compiler) Outdated(shape *parser.Shape, types []uint32, scope Scope, since uint64) *Program {
	e, ok := c.cache.Get(c.hash(shape, types, scope))
	if !ok || !bytes.Equal(e.shape, shape.Key) || !slices.Equal(e.types, types) {
		return nil
	}
	if i := slices.IndexFunc(e.programs, func(p *Program) bool { return p.CorrectIn(scope, since) && p.fits(shape) }); i >= 0 {
		return e.programs[i]
	}
	return nil
}

// CorrectIn is Holds, but for the sizes of tables and the generations since one.
func (p *Program) CorrectIn(scope Scope, since uint64) bool {
	scope.Generation = p.Scope.Generation
	return p.Scope == scope && p.Scope.Generation >= since
}

func (p *Program) fits(shape *parser.Shape) bool {
	return !slices.ContainsFunc(p.pins, func(pin pin) bool { return string(shape.Source(pin.position)) != pin.source })
}
