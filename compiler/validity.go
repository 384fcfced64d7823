package compiler

import (
	"slices"

	"github.com/pgshunt/pgshunt/parser"
)

// CorrectIn reports whether p gives the right answer in a scope, although it may no longer be the best plan.
// Since the given generation, nothing must have changed but which targets are up.
func (p *Program) CorrectIn(scope Scope, since uint64) bool {
	scope.Generation = p.Scope.Generation
	return p.Scope == scope && p.Scope.Generation >= since
}

// fits reports whether a statement has the literals that p depends on.
func (p *Program) fits(shape *parser.Shape) bool {
	return !slices.ContainsFunc(p.pins, func(pin pin) bool { return string(shape.Source(pin.position)) != pin.source })
}
