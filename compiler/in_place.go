package compiler

import (
	"errors"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var errNotInPlace = errors.New("the statement cannot be tried in place")

// inPlace plans an UPDATE of a distribution key for the case that no key changes. It returns nil if there is no such plan.
func (c *compilation) inPlace() (*Query, error) {
	query, err := c.planWithFallback(func() (*parser.Statement, error) {
		statement, err := c.bind(nil)
		if err != nil {
			return nil, err
		}
		switch possible, err := planner.RestateInPlace(c.input(statement)); {
		case err != nil:
			return nil, err
		case !possible:
			return nil, errNotInPlace
		}
		return c.rebind(statement.Tree)
	})
	switch {
	case err == nil && query.Plan.Refusal == nil:
		return query, nil
	case err == nil, errors.Is(err, errNotInPlace), sqlerr.From(err).Code == pgerrcode.FeatureNotSupported:
		return nil, nil
	}
	return nil, err
}
