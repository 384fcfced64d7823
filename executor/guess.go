package executor

import (
	"errors"
	"hash/maphash"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/wire"
)

// In a READ COMMITTED block, two requests to one database cannot share a snapshot. A plan of several waves needs that, since
// it reads rows, ships them to other targets, and reads again. So the rows to ship are first gathered as a guess.
// Then all steps run at once, under one snapshot on each database, and the result counts only if those rows come out the same.

// maxGuesses bounds the tries, after which the query is planned with nothing shipped.
const maxGuesses = 3

var errWrongGuess = errors.New("rows have changed since they were shipped")

// mayGuess reports whether the statement's steps can run twice, with no trace and with the same rows.
func (e *execution) mayGuess() bool {
	p := e.st.Program
	return p.Repeatable() && p.Scope.Form != compiler.OneWave && !callsVolatile(e.query.Plan)
}

// gatherByGuess is gather for a READ COMMITTED block.
func (e *execution) gatherByGuess(dbs []mapping.Set, reads mapping.Set) error {
	columns, err := e.newArrays()
	if err != nil {
		return err
	}
	// A row names its step, so one sum of hashes tells whether all steps gave the same rows, in any order.
	var guessed, found uint64
	script, seed := e.query.Script, maphash.MakeSeed()
	takeGuess := func(row wire.Frame, from mapping.Database) error {
		guessed += maphash.Bytes(seed, row)
		return e.unpack(row, from, columns)
	}
	for wave := range script.Waves - 1 {
		if err := e.gatherWave(func(s *rewrite.Step) bool { return s.Wave == wave && s.Feeds }, dbs, takeGuess); err != nil {
			return err
		}
	}
	if err := e.align(reads); err != nil {
		return err
	}
	err = e.gatherWave(func(*rewrite.Step) bool { return true }, dbs, func(row wire.Frame, from mapping.Database) error {
		if step, _ := unpackStep(row); !script.Steps[step].Feeds {
			return e.unpack(row, from, columns)
		}
		found += maphash.Bytes(seed, row)
		return e.session.Canceled()
	})
	if err == nil && found != guessed {
		return errWrongGuess
	}
	return err
}
