package compiler

import (
	"slices"
	"sync"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// StringTypes remembers the types of a query's strings, as far as executions have needed them. It is safe for concurrent use.
type StringTypes struct {
	byOrdinal sync.Map
}

// Of returns the types that PostgreSQL gives some strings of a statement that has parameters of the given types.
// A type is zero if nothing decides it, so that the string is no date or time.
func (t *StringTypes) Of(strings []parser.ClockString, shape *parser.Shape, params []uint32, home Home) ([]uint32, error) {
	unknown := slices.DeleteFunc(slices.Clone(strings), func(s parser.ClockString) bool {
		_, known := t.byOrdinal.Load(s.Ordinal)
		return known
	})
	if len(unknown) > 0 {
		text, err := shape.StringsAsParams(len(params) + 1)
		if err == nil {
			err = t.learn(unknown, text, params, home)
		}
		if err != nil {
			return nil, err
		}
	}
	types := make([]uint32, len(strings))
	for i, s := range strings {
		oid, _ := t.byOrdinal.Load(s.Ordinal)
		types[i] = oid.(uint32)
	}
	return types, nil
}

// learn has home describe the statement with parameters in place of the strings. If some cannot be parameters, it finds them by halving.
func (t *StringTypes) learn(strings []parser.ClockString, text func([]parser.ClockString) []byte, params []uint32, home Home) error {
	d, err := home.Describe(text(strings), params)
	switch {
	case err != nil && !pgerrcode.IsSyntaxErrororAccessRuleViolation(sqlerr.From(err).Code):
		placeless := *sqlerr.From(err)
		placeless.Position = 0
		return &placeless
	case err == nil && len(d.Params) == len(params)+len(strings):
		for i, s := range strings {
			t.byOrdinal.Store(s.Ordinal, d.Params[len(params)+i])
		}
		return nil
	case len(strings) == 1:
		t.byOrdinal.Store(strings[0].Ordinal, uint32(0))
		return nil
	}
	half := len(strings) / 2
	if err := t.learn(strings[:half], text, params, home); err != nil {
		return err
	}
	return t.learn(strings[half:], text, params, home)
}
